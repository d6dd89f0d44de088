; Instantiated for float and for double; mod.rs has the placeholders' values.

; The exact remainder, by long division of the mantissas, $SPARE bits at a time.
define $REAL @"ptx-link.remainder.$REAL"($REAL %x, $REAL %y) alwaysinline nounwind {
start:
  %x.bits = bitcast $REAL %x to i$WIDTH
  %y.bits = bitcast $REAL %y to i$WIDTH
  %x.size = and i$WIDTH %x.bits, $MAGNITUDE
  %y.size = and i$WIDTH %y.bits, $MAGNITUDE
  %x.is_bad = icmp uge i$WIDTH %x.size, $INFINITY
  ; Zero wraps around, so this holds for zero and for NaN.
  %y.less = sub i$WIDTH %y.size, 1
  %y.is_bad = icmp uge i$WIDTH %y.less, $INFINITY
  %is_bad = or i1 %x.is_bad, %y.is_bad
  br i1 %is_bad, label %invalid, label %valid
invalid:
  %nan = bitcast i$WIDTH $NAN to $REAL
  ret $REAL %nan
valid:
  %is_smaller = icmp ult i$WIDTH %x.size, %y.size
  br i1 %is_smaller, label %smaller, label %unpack
smaller:
  ret $REAL %x
unpack:
  ; Each is mantissa * 2^scale, where a denormal has scale 0.
  %x.field = lshr i$WIDTH %x.size, $MANTISSA
  %y.field = lshr i$WIDTH %y.size, $MANTISSA
  %x.scale = call i$WIDTH @llvm.usub.sat.i$WIDTH(i$WIDTH %x.field, i$WIDTH 1)
  %y.scale = call i$WIDTH @llvm.usub.sat.i$WIDTH(i$WIDTH %y.field, i$WIDTH 1)
  %x.high = shl i$WIDTH %x.scale, $MANTISSA
  %y.high = shl i$WIDTH %y.scale, $MANTISSA
  %x.mantissa = sub i$WIDTH %x.size, %x.high
  %y.mantissa = sub i$WIDTH %y.size, %y.high
  %distance = sub i$WIDTH %x.scale, %y.scale
  br label %divide
divide:
  %carried = phi i$WIDTH [%x.mantissa, %unpack], [%rest, %divide]
  %to_go = phi i$WIDTH [%distance, %unpack], [%left, %divide]
  %step = call i$WIDTH @llvm.umin.i$WIDTH(i$WIDTH %to_go, i$WIDTH $SPARE)
  %shifted = shl i$WIDTH %carried, %step
  %rest = urem i$WIDTH %shifted, %y.mantissa
  %left = sub i$WIDTH %to_go, %step
  %is_done = icmp eq i$WIDTH %left, 0
  br i1 %is_done, label %pack, label %divide
pack:
  %zeros = call i$WIDTH @llvm.ctlz.i$WIDTH(i$WIDTH %rest, i1 false)
  %slack = sub i$WIDTH %zeros, $SPARE
  %lift = call i$WIDTH @llvm.umin.i$WIDTH(i$WIDTH %slack, i$WIDTH %y.scale)
  %mantissa = shl i$WIDTH %rest, %lift
  %scale = sub i$WIDTH %y.scale, %lift
  %high = shl i$WIDTH %scale, $MANTISSA
  %packed = add i$WIDTH %mantissa, %high
  %is_zero = icmp eq i$WIDTH %rest, 0
  %size = select i1 %is_zero, i$WIDTH 0, i$WIDTH %packed
  %sign = xor i$WIDTH %x.bits, %x.size
  %bits = or i$WIDTH %size, %sign
  %result = bitcast i$WIDTH %bits to $REAL
  ret $REAL %result
}

; Repeated squaring, in the order that gives the same bits as a CPU's `powi`.
define $REAL @"ptx-link.power.$REAL"($REAL %x, i32 %exponent) alwaysinline nounwind {
start:
  %count = call i32 @llvm.abs.i32(i32 %exponent, i1 false)
  br label %square
square:
  %base = phi $REAL [%x, %start], [%squared, %square]
  %product = phi $REAL [1.0, %start], [%kept, %square]
  %bits = phi i32 [%count, %start], [%higher, %square]
  %is_odd = trunc i32 %bits to i1
  %multiplied = fmul $REAL %product, %base
  %kept = select i1 %is_odd, $REAL %multiplied, $REAL %product
  %squared = fmul $REAL %base, %base
  %higher = lshr i32 %bits, 1
  %is_done = icmp eq i32 %higher, 0
  br i1 %is_done, label %done, label %square
done:
  %is_negative = icmp slt i32 %exponent, 0
  br i1 %is_negative, label %invert, label %keep
invert:
  %inverse = fdiv $REAL 1.0, %kept
  ret $REAL %inverse
keep:
  ret $REAL %kept
}

; The top 64 bits round as the whole does, once the lowest of them notes any below.
define $REAL @"ptx-link.from_unsigned.$REAL"(i128 %whole) alwaysinline nounwind {
  %nonzero = or i128 %whole, 1
  %zeros = call i128 @llvm.ctlz.i128(i128 %nonzero, i1 true)
  %lifted = shl i128 %whole, %zeros
  %upper = lshr i128 %lifted, 64
  %high = trunc i128 %upper to i64
  %low = trunc i128 %lifted to i64
  %sticky = call i64 @llvm.umin.i64(i64 %low, i64 1)
  %top = or i64 %high, %sticky
  %rounded = uitofp i64 %top to $REAL
  %shift = trunc i128 %zeros to i$WIDTH
  %exponent = sub i$WIDTH $BIAS_PLUS_64, %shift
  %scale.bits = shl i$WIDTH %exponent, $MANTISSA
  %scale = bitcast i$WIDTH %scale.bits to $REAL
  %result = fmul $REAL %rounded, %scale
  ret $REAL %result
}

define $REAL @"ptx-link.from_signed.$REAL"(i128 %whole) alwaysinline nounwind {
  %size = call i128 @llvm.abs.i128(i128 %whole, i1 false)
  %positive = call $REAL @"ptx-link.from_unsigned.$REAL"(i128 %size)
  %negative = fneg $REAL %positive
  %is_negative = icmp slt i128 %whole, 0
  %result = select i1 %is_negative, $REAL %negative, $REAL %positive
  ret $REAL %result
}
