//! In a small link, most of the back end's time goes to loading its code and setting it up.
//! Another core can do that while symbols are resolved.

use crate::llvm::{CallingConvention, Context, FileKind, Llvm, Machine, MachineSpec};
use crate::session::Session;
use crate::target::Target;

const KERNEL: &str = "define void @k(ptr %p, i64 %i, i64 %n) {
  %fits = icmp ult i64 %i, %n
  br i1 %fits, label %work, label %done
work:
  %at = getelementptr float, ptr %p, i64 %i
  %x = load float, ptr %at
  %y = fmul float %x, 3.0
  store float %y, ptr %at
  br label %done
done:
  ret void
}";

pub fn get_ready(session: &Session, target: &dyn Target) {
    let options = session.options;
    let is_core_free = !target.start_tools(options, session.toolchains)
        && options.speed.jobs.is_none_or(|jobs| jobs.get() > 1);
    // LLVM's own options could make this compile print.
    if is_core_free && options.code.llvm_arg.is_empty() {
        let (llvm, spec, convention) =
            (session.llvm.clone(), target.spec().clone(), target.kernel_convention());
        let _ = std::thread::Builder::new().spawn(move || compile(&llvm, &spec, convention));
    }
}

fn compile(llvm: &Llvm, spec: &MachineSpec, convention: CallingConvention) -> Result<Vec<u8>, String> {
    let (context, machine) = (Context::new(llvm), Machine::new(llvm, spec)?);
    let mut module = context.read_text(KERNEL.as_bytes(), "warm-up")?;
    module.set_target(&spec.triple, &machine.layout());
    module.definitions().for_each(|kernel| kernel.set_calling_convention(convention));
    machine.emit(&mut module, FileKind::Assembly)
}
