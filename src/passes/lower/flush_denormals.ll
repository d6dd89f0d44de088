; LLVM's bitcode reader upgrades this attribute to whatever form it now has.
define void @model() "denormal-fp-math-f32"="preserve-sign,preserve-sign" {
  ret void
}
