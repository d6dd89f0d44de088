; The driver's `vprintf` reads its arguments as a `va_list` lays them out.
define i32 @printf(ptr %format, ...) {
  %list = alloca ptr
  call void @llvm.va_start.p0(ptr %list)
  %arguments = load ptr, ptr %list
  %result = call i32 @vprintf(ptr %format, ptr %arguments)
  call void @llvm.va_end.p0(ptr %list)
  ret i32 %result
}

declare i32 @vprintf(ptr, ptr)
