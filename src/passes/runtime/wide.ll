; Conversions of 128-bit integers, and rounding to odd. Conversions to integers saturate, and turn NaN into zero.

define i128 @"ptx-link.to_unsigned"(double %x) alwaysinline nounwind {
  ; The constants are 2^-64, 2^64 and 2^128. Every step is exact.
  %scaled = fmul double %x, 0x3BF0000000000000
  %upper = call double @llvm.trunc.f64(double %scaled)
  %taken = fmul double %upper, 0x43F0000000000000
  %lower = fsub double %x, %taken
  %high = fptoui double %upper to i64
  %low = fptoui double %lower to i64
  %high.wide = zext i64 %high to i128
  %low.wide = zext i64 %low to i128
  %placed = shl i128 %high.wide, 64
  %whole = or i128 %placed, %low.wide
  %fits = fcmp olt double %x, 0x47F0000000000000
  %capped = select i1 %fits, i128 %whole, i128 -1
  %is_positive = fcmp ogt double %x, 0.0
  %result = select i1 %is_positive, i128 %capped, i128 0
  ret i128 %result
}

define i128 @"ptx-link.to_signed"(double %x) alwaysinline nounwind {
  %size = call double @llvm.fabs.f64(double %x)
  %whole = call i128 @"ptx-link.to_unsigned"(double %size)
  %positive = call i128 @llvm.umin.i128(i128 %whole, i128 170141183460469231731687303715884105727)
  %capped = call i128 @llvm.umin.i128(i128 %whole, i128 -170141183460469231731687303715884105728)
  %negative = sub i128 0, %capped
  %is_negative = fcmp olt double %x, 0.0
  %result = select i1 %is_negative, i128 %negative, i128 %positive
  ret i128 %result
}

; Rounds to odd in 24 bits, so that a second rounding to a narrower type is right.
define float @"ptx-link.from_unsigned.odd"(i128 %whole) alwaysinline nounwind {
  %zeros = call i128 @llvm.ctlz.i128(i128 %whole, i1 false)
  %excess = call i128 @llvm.usub.sat.i128(i128 104, i128 %zeros)
  %unit = shl i128 1, %excess
  %mask = sub i128 %unit, 1
  %dropped = and i128 %whole, %mask
  %kept = xor i128 %whole, %dropped
  %is_exact = icmp eq i128 %dropped, 0
  %sticky = select i1 %is_exact, i128 0, i128 %unit
  %odd = or i128 %kept, %sticky
  %result = call float @"ptx-link.from_unsigned.float"(i128 %odd)
  ret float %result
}

define float @"ptx-link.from_signed.odd"(i128 %whole) alwaysinline nounwind {
  %size = call i128 @llvm.abs.i128(i128 %whole, i1 false)
  %positive = call float @"ptx-link.from_unsigned.odd"(i128 %size)
  %negative = fneg float %positive
  %is_negative = icmp slt i128 %whole, 0
  %result = select i1 %is_negative, float %negative, float %positive
  ret float %result
}

; For operands that came from 16 bits, so that the product is exact. An inexact sum is rounded to odd.
define double @"ptx-link.fma.odd"(double %a, double %b, double %c) alwaysinline nounwind {
  %product = fmul double %a, %b
  %sum = fadd double %product, %c
  %c.taken = fsub double %sum, %product
  %product.taken = fsub double %sum, %c.taken
  %c.lost = fsub double %c, %c.taken
  %product.lost = fsub double %product, %product.taken
  %lost = fadd double %product.lost, %c.lost
  ; It is NaN if the sum is not finite.
  %is_inexact = fcmp one double %lost, 0.0
  %bits = bitcast double %sum to i64
  %lost.bits = bitcast double %lost to i64
  %signs = xor i64 %bits, %lost.bits
  %is_too_great = lshr i64 %signs, 63
  %truncated = sub i64 %bits, %is_too_great
  %odd = or i64 %truncated, 1
  %chosen = select i1 %is_inexact, i64 %odd, i64 %bits
  %result = bitcast i64 %chosen to double
  ret double %result
}
