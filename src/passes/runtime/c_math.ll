; C's math functions, where they are exact or are made from others. Instantiated as per_float.ll is.

; Calls go by these names, which never resolve to an input's function that would call back.
declare $REAL @ptx-link.math.lgamma$F($REAL)
declare $REAL @ptx-link.math.remainder$F($REAL, $REAL)

define $REAL @fmod$F($REAL %x, $REAL %y) nounwind {
  %result = call $REAL @"ptx-link.remainder.$REAL"($REAL %x, $REAL %y)
  ret $REAL %result
}

define $REAL @ldexp$F($REAL %x, i32 %exponent) nounwind {
  %result = call $REAL @llvm.ldexp.f$WIDTH.i32($REAL %x, i32 %exponent)
  ret $REAL %result
}

define $REAL @frexp$F($REAL %x, ptr %exponent) nounwind {
  %parts = call { $REAL, i32 } @llvm.frexp.f$WIDTH.i32($REAL %x)
  %fraction = extractvalue { $REAL, i32 } %parts, 0
  %scale = extractvalue { $REAL, i32 } %parts, 1
  store i32 %scale, ptr %exponent, align 4
  ret $REAL %fraction
}

define $REAL @scalbn$F($REAL %x, i32 %exponent) nounwind {
  %result = call $REAL @llvm.ldexp.f$WIDTH.i32($REAL %x, i32 %exponent)
  ret $REAL %result
}

define $REAL @scalbln$F($REAL %x, $SIZE %exponent) nounwind {
  %capped = call $SIZE @llvm.smin.$SIZE($SIZE %exponent, $SIZE 32767)
  %clamped = call $SIZE @llvm.smax.$SIZE($SIZE %capped, $SIZE -32767)
  %short = trunc $SIZE %clamped to i16
  %int = sext i16 %short to i32
  %result = call $REAL @llvm.ldexp.f$WIDTH.i32($REAL %x, i32 %int)
  ret $REAL %result
}

; Infinity minus itself is not zero, so it is told apart.
define $REAL @"ptx-link.fraction.$REAL"($REAL %x) alwaysinline nounwind {
  %whole = call $REAL @llvm.trunc.f$WIDTH($REAL %x)
  %rest = fsub $REAL %x, %whole
  %is_whole = fcmp oeq $REAL %x, %whole
  %size = select i1 %is_whole, $REAL 0.0, $REAL %rest
  %result = call $REAL @llvm.copysign.f$WIDTH($REAL %size, $REAL %x)
  ret $REAL %result
}

define $REAL @modf$F($REAL %x, ptr %whole.out) nounwind {
  %whole = call $REAL @llvm.trunc.f$WIDTH($REAL %x)
  store $REAL %whole, ptr %whole.out
  %result = call $REAL @"ptx-link.fraction.$REAL"($REAL %x)
  ret $REAL %result
}

define $REAL @nan$F(ptr %payload) nounwind {
  ret $REAL bitcast (i$WIDTH $NAN to $REAL)
}

; The quotient's three low bits, which are all that C asks for, survive a reduction by 8y.
define $REAL @remquo$F($REAL %x, $REAL %y, ptr %quotient.out) nounwind {
  %result = call $REAL @ptx-link.math.remainder$F($REAL %x, $REAL %y)
  %period = fmul $REAL %y, 8.0
  %reduced = call $REAL @"ptx-link.remainder.$REAL"($REAL %x, $REAL %period)
  %ratio = fdiv $REAL %reduced, %y
  %excess = fdiv $REAL %result, %y
  %near = fsub $REAL %ratio, %excess
  %whole = call $REAL @llvm.rint.f$WIDTH($REAL %near)
  %quotient = call i32 @llvm.fptosi.sat.i32.f$WIDTH($REAL %whole)
  store i32 %quotient, ptr %quotient.out
  ret $REAL %result
}

; A reduction by 2y keeps the quotient's parity, which settles ties. Whichever is chosen is exact.
define $REAL @remainder$F($REAL %x, $REAL %y) nounwind {
  %x.size = call $REAL @llvm.fabs.f$WIDTH($REAL %x)
  %y.size = call $REAL @llvm.fabs.f$WIDTH($REAL %y)
  %period = fadd $REAL %y.size, %y.size
  %reduced = call $REAL @"ptx-link.remainder.$REAL"($REAL %x.size, $REAL %period)
  %is_odd = fcmp oge $REAL %reduced, %y.size
  %lowered = fsub $REAL %reduced, %y.size
  %below = select i1 %is_odd, $REAL %lowered, $REAL %reduced
  %above = fsub $REAL %y.size, %below
  %is_nearer = fcmp olt $REAL %above, %below
  %is_tie = fcmp oeq $REAL %above, %below
  %is_even_above = and i1 %is_tie, %is_odd
  %goes_up = or i1 %is_nearer, %is_even_above
  %negative = fneg $REAL %above
  %unsigned = select i1 %goes_up, $REAL %negative, $REAL %below
  %sign = call $REAL @llvm.copysign.f$WIDTH($REAL 1.0, $REAL %x)
  %result = fmul $REAL %unsigned, %sign
  ret $REAL %result
}

; Gamma is negative at -0, and between an odd negative number and the next.
define $REAL @lgamma$F_r($REAL %x, ptr %sign.out) nounwind {
  %below = call $REAL @llvm.floor.f$WIDTH($REAL %x)
  %half = fmul $REAL %below, 0.5
  %pairs = call $REAL @llvm.floor.f$WIDTH($REAL %half)
  %is_odd = fcmp one $REAL %half, %pairs
  %is_between = fcmp one $REAL %x, %below
  %is_after_odd = and i1 %is_odd, %is_between
  %is_zero = fcmp oeq $REAL %x, 0.0
  %follows_x = or i1 %is_after_odd, %is_zero
  %unit = call $REAL @llvm.copysign.f$WIDTH($REAL 1.0, $REAL %x)
  %x.sign = fptosi $REAL %unit to i32
  %sign = select i1 %follows_x, i32 %x.sign, i32 1
  store i32 %sign, ptr %sign.out
  %result = call $REAL @ptx-link.math.lgamma$F($REAL %x)
  ret $REAL %result
}

; The exact functions that are one intrinsic.
define $REAL @sqrt$F($REAL %a) {
  %r = call $REAL @llvm.sqrt.f$WIDTH($REAL %a)
  ret $REAL %r
}

define $REAL @fabs$F($REAL %a) {
  %r = call $REAL @llvm.fabs.f$WIDTH($REAL %a)
  ret $REAL %r
}

define $REAL @floor$F($REAL %a) {
  %r = call $REAL @llvm.floor.f$WIDTH($REAL %a)
  ret $REAL %r
}

define $REAL @ceil$F($REAL %a) {
  %r = call $REAL @llvm.ceil.f$WIDTH($REAL %a)
  ret $REAL %r
}

define $REAL @trunc$F($REAL %a) {
  %r = call $REAL @llvm.trunc.f$WIDTH($REAL %a)
  ret $REAL %r
}

define $REAL @round$F($REAL %a) {
  %r = call $REAL @llvm.round.f$WIDTH($REAL %a)
  ret $REAL %r
}

define $REAL @rint$F($REAL %a) {
  %r = call $REAL @llvm.rint.f$WIDTH($REAL %a)
  ret $REAL %r
}

define $REAL @nearbyint$F($REAL %a) {
  %r = call $REAL @llvm.rint.f$WIDTH($REAL %a)
  ret $REAL %r
}

define $REAL @roundeven$F($REAL %a) {
  %r = call $REAL @llvm.roundeven.f$WIDTH($REAL %a)
  ret $REAL %r
}

define $REAL @fmin$F($REAL %a, $REAL %b) {
  %r = call $REAL @llvm.minnum.f$WIDTH($REAL %a, $REAL %b)
  ret $REAL %r
}

define $REAL @fmax$F($REAL %a, $REAL %b) {
  %r = call $REAL @llvm.maxnum.f$WIDTH($REAL %a, $REAL %b)
  ret $REAL %r
}

define $REAL @fminimum$F($REAL %a, $REAL %b) {
  %r = call $REAL @llvm.minimum.f$WIDTH($REAL %a, $REAL %b)
  ret $REAL %r
}

define $REAL @fmaximum$F($REAL %a, $REAL %b) {
  %r = call $REAL @llvm.maximum.f$WIDTH($REAL %a, $REAL %b)
  ret $REAL %r
}

define $REAL @copysign$F($REAL %a, $REAL %b) {
  %r = call $REAL @llvm.copysign.f$WIDTH($REAL %a, $REAL %b)
  ret $REAL %r
}

define $REAL @fma$F($REAL %a, $REAL %b, $REAL %c) {
  %r = call $REAL @llvm.fma.f$WIDTH($REAL %a, $REAL %b, $REAL %c)
  ret $REAL %r
}

define $SIZE @lround$F($REAL %x) {
  %r = call $SIZE @llvm.lround.$SIZE.f$WIDTH($REAL %x)
  ret $SIZE %r
}

define i64 @llround$F($REAL %x) {
  %r = call i64 @llvm.llround.i64.f$WIDTH($REAL %x)
  ret i64 %r
}

define $SIZE @lrint$F($REAL %x) {
  %r = call $SIZE @llvm.lrint.$SIZE.f$WIDTH($REAL %x)
  ret $SIZE %r
}

define i64 @llrint$F($REAL %x) {
  %r = call i64 @llvm.llrint.i64.f$WIDTH($REAL %x)
  ret i64 %r
}

declare $REAL @ptx-link.math.sin$F($REAL)
declare $REAL @ptx-link.math.cos$F($REAL)
define void @sincos$F($REAL %x, ptr %sine.out, ptr %cosine.out) nounwind {
  %sine = call $REAL @ptx-link.math.sin$F($REAL %x)
  %cosine = call $REAL @ptx-link.math.cos$F($REAL %x)
  store $REAL %sine, ptr %sine.out
  store $REAL %cosine, ptr %cosine.out
  ret void
}

declare $REAL @ptx-link.math.sinpi$F($REAL)
declare $REAL @ptx-link.math.cospi$F($REAL)
define void @sincospi$F($REAL %x, ptr %sine.out, ptr %cosine.out) nounwind {
  %sine = call $REAL @ptx-link.math.sinpi$F($REAL %x)
  %cosine = call $REAL @ptx-link.math.cospi$F($REAL %x)
  store $REAL %sine, ptr %sine.out
  store $REAL %cosine, ptr %cosine.out
  ret void
}
