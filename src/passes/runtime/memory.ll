; C's memory functions. $SIZE is the integer type as wide as a pointer.

define i32 @memcmp(ptr %a, ptr %b, $SIZE %length) nounwind {
start:
  br label %test
test:
  %at = phi $SIZE [0, %start], [%next, %compare]
  %is_done = icmp eq $SIZE %at, %length
  br i1 %is_done, label %equal, label %compare
compare:
  %a.at = getelementptr inbounds i8, ptr %a, $SIZE %at
  %b.at = getelementptr inbounds i8, ptr %b, $SIZE %at
  %x = load i8, ptr %a.at
  %y = load i8, ptr %b.at
  %next = add $SIZE %at, 1
  %is_same = icmp eq i8 %x, %y
  br i1 %is_same, label %test, label %differ
differ:
  %x.int = zext i8 %x to i32
  %y.int = zext i8 %y to i32
  %difference = sub i32 %x.int, %y.int
  ret i32 %difference
equal:
  ret i32 0
}

define i32 @bcmp(ptr %a, ptr %b, $SIZE %length) nounwind {
  %order = call i32 @memcmp(ptr %a, ptr %b, $SIZE %length)
  ret i32 %order
}

define $SIZE @strlen(ptr %text) nounwind {
start:
  br label %test
test:
  %at = phi $SIZE [0, %start], [%next, %test]
  %text.at = getelementptr inbounds i8, ptr %text, $SIZE %at
  %byte = load i8, ptr %text.at
  %next = add $SIZE %at, 1
  %is_end = icmp eq i8 %byte, 0
  br i1 %is_end, label %done, label %test
done:
  ret $SIZE %at
}

define ptr @memcpy(ptr %to, ptr %from, $SIZE %length) nounwind {
  call void @llvm.memcpy.p0.p0.$SIZE(ptr %to, ptr %from, $SIZE %length, i1 false)
  ret ptr %to
}

define ptr @memmove(ptr %to, ptr %from, $SIZE %length) nounwind {
  call void @llvm.memmove.p0.p0.$SIZE(ptr %to, ptr %from, $SIZE %length, i1 false)
  ret ptr %to
}

define ptr @memset(ptr %to, i32 %value, $SIZE %length) nounwind {
  %byte = trunc i32 %value to i8
  call void @llvm.memset.p0.$SIZE(ptr %to, i8 %byte, $SIZE %length, i1 false)
  ret ptr %to
}
