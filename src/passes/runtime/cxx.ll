; C++ puts these in a vtable, for methods that must never be called.
define void @__cxa_pure_virtual() noreturn nounwind {
  call void @llvm.trap()
  unreachable
}

define void @__cxa_deleted_virtual() noreturn nounwind {
  call void @llvm.trap()
  unreachable
}
