//! In a small link, most of the back end's time goes to loading its code and setting it up.
//! Another core can do that while the program is resolved and optimised.

use crate::llvm::{CallingConvention, Context, FileKind, Llvm, Machine, MachineSpec};
use crate::options::Emit;
use crate::session::Session;
use crate::target::Target;
use std::thread::JoinHandle;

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

/// A machine that is compiling that kernel, unless this is the default.
#[derive(Default)]
pub struct WarmUp(Option<JoinHandle<Result<Machine, String>>>);

impl WarmUp {
    pub fn start(session: &Session, target: &dyn Target) -> Self {
        let options = session.options;
        // LLVM's own options could make this compile print.
        if !options.speed.may_use_other_cores() || !options.code.llvm_arg.is_empty() {
            return Self(None);
        }
        let (llvm, spec, convention) =
            (session.llvm.clone(), target.spec().clone(), target.kernel_convention());
        let kind = if target.outputs().contains(&Emit::Obj) { FileKind::Object } else { FileKind::Assembly };
        Self(std::thread::Builder::new().spawn(move || compile(&llvm, &spec, convention, kind)).ok())
    }

    /// The machine, with its tables built, if that takes no waiting. Freeing it would only take time.
    pub(super) fn ready_machine(self) -> Option<&'static Machine> {
        let machine = self.0.filter(JoinHandle::is_finished)?.join().ok()?.ok()?;
        Some(Box::leak(Box::new(machine)))
    }
}

fn compile(
    llvm: &Llvm,
    spec: &MachineSpec,
    convention: CallingConvention,
    kind: FileKind,
) -> Result<Machine, String> {
    let (context, machine) = (Context::new(llvm), Machine::new(llvm, spec)?);
    let mut module = context.read_text(KERNEL.as_bytes(), "warm-up")?;
    module.set_target(&spec.triple, &machine.layout());
    module.definitions().for_each(|kernel| kernel.set_calling_convention(convention));
    machine.emit(&mut module, kind)?;
    Ok(machine)
}
