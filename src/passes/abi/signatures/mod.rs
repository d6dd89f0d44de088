//! Two compilers may spell one C signature differently in IR. LLVM takes such a call as undefined,
//! so it is rebuilt with conversions, or refused if the two really differ.
//!
//! ```llvm
//! ; before
//! define void @f(ptr byval({ i32, i32 }) %pair)
//! call void @f([2 x i32] %pair)
//! ; after
//! %copy = alloca [8 x i8]
//! store [2 x i32] %pair, ptr %copy
//! call void @f(ptr byval({ i32, i32 }) %copy)
//! ```

mod lone_pointers;
mod matching;
mod pointer_calls;
mod side;

pub use side::{is_from_clang, marks_temporaries};

use crate::diagnostics::Result;
use crate::diagnostics::demangle;
use crate::ir::{self, fault::Fault, space};
use crate::llvm::{Attributed, Builder, Call, Cast, Function, Module, Position, Type, TypeKind, Value};
use crate::passes::{PassContext, ProgramState};
use lone_pointers::Views;
use matching::Rules;
use side::{Place, Pointee, Side};

pub fn run(module: &mut Module, context: &PassContext, _: &mut ProgramState) -> Result<()> {
    let Some(layout) = module.data_layout() else { return Ok(()) };
    let rules = Rules {
        layout: &layout,
        spreads_structs: context.target.facts().spreads_structs,
        marks_temporaries: side::marks_temporaries(module),
    };
    pointer_calls::add_direct_calls(module, &rules);
    for callee in module.functions().filter(|function| !function.is_intrinsic()).collect::<Vec<_>>() {
        for call in callee.calls() {
            let (declared, defined) = (call.signature(), callee.value_type());
            let name = || demangle(&callee.name());
            let fault = if may_pass_lone_pointer(&rules, call, callee) {
                Fault::new(format!("`{}` may take a struct of one pointer, on which rustc and clang differ", name()))
                    .help("make such a struct `#[repr(transparent)]`, and use raw pointers for references in structs")
            } else if declared != defined {
                let builder = Builder::before(module, *call);
                if (Converter { module, rules: &rules, builder, call, callee }).rebuild().is_some() {
                    continue;
                }
                Fault::new(format!("`{}` is called as `{declared}`, but is `{defined}`", name()))
                    .help("make its declaration match its definition, and pass structs by pointer")
            } else {
                continue;
            };
            fault.plant(module, *call);
            call.erase();
        }
    }
    Ok(())
}

fn may_pass_lone_pointer<'m>(rules: &Rules, call: Call<'m>, callee: Function<'m>) -> bool {
    if !rules.spreads_structs || is_from_clang(call.function()) == is_from_clang(callee) {
        return false;
    }
    let (given, wanted) = Side::of_both(rules, call, callee);
    let runs = match call.signature() == callee.value_type() {
        true => Some(given.parameters.chunks(1).zip(wanted.parameters.chunks(1)).collect()),
        false => rules.runs(&given.parameters, &wanted.parameters),
    };
    let views = runs.into_iter().flatten().map(|(given, wanted)| {
        let (rust, clang) = if is_from_clang(callee) { (given, wanted) } else { (wanted, given) };
        (!rules.is_one_struct(given, wanted)).then(|| Views { rust: rust[0], clang: clang[0] })
    });
    lone_pointers::may_be_among(&views.collect::<Vec<_>>())
}

/// As for parameters, but a struct of one pointer cannot be mistaken here.
fn are_results_alike<'m>(module: &'m Module, rules: &Rules, given: Place<'m>, wanted: Place<'m>) -> bool {
    if given.pointee.or(wanted.pointee).is_none() {
        return rules.converts(wanted.ty, given.ty);
    }
    let as_value = |place: Place<'m>| match (place.pointee, place.ty.address_space()) {
        (None, Some(space)) => {
            Place { ty: module.context().integer_type(8 * rules.layout.pointer_size(space)), ..place }
        }
        _ => place,
    };
    given.ty.is_sized()
        && wanted.ty.is_sized()
        && rules.is_one_struct(&[as_value(given)], &[as_value(wanted)])
}

struct Converter<'a, 'm> {
    module: &'m Module<'m>,
    rules: &'a Rules<'a>,
    builder: Builder<'m>,
    call: Call<'m>,
    callee: Function<'m>,
}

impl<'m> Converter<'_, 'm> {
    /// Changes nothing if the two sides cannot be matched.
    fn rebuild(&self) -> Option<()> {
        let Self { call, callee, rules, .. } = *self;
        let mut arguments: Vec<_> = call.arguments().collect();
        let (given, wanted) = Side::of_both(rules, call, callee);
        let destination = given.result.pointee.map(|_| arguments.remove(0));
        let runs = rules.runs(&given.parameters, &wanted.parameters)?;
        let is_in_memory = given.result.pointee.or(wanted.result.pointee).is_some();
        let is_wanted = call.is_used() || destination.is_some();
        if (is_in_memory || is_wanted) && !are_results_alike(self.module, rules, given.result, wanted.result)
        {
            return None;
        }

        let returned = is_in_memory.then(|| self.slot_for(&[given.result], &[wanted.result]));
        let mut passed = Vec::new();
        if let Some((slot, _)) = returned.filter(|_| wanted.result.pointee.is_some()) {
            passed.push(self.value(slot, wanted.result.ty));
        }
        for (given, wanted) in runs {
            passed.extend(self.run(arguments.drain(..given.len()).as_slice(), given, wanted));
        }
        passed.extend(arguments);
        let rebuilt = self.builder.call(callee, callee.value_type().result(), &passed);
        (0..callee.parameter_count())
            .for_each(|index| rebuilt.copy_attributes(Position::Parameter(index), callee));

        if let Some((slot, _)) = returned.filter(|_| wanted.result.pointee.is_none()) {
            self.builder.store(**rebuilt, slot, 16);
        }
        match (returned, destination) {
            (Some((slot, size)), Some(destination)) => self.copy(destination, slot, size),
            (Some((slot, _)), None) => call.replace_all_uses_with(*self.builder.load(call.ty(), slot, 16)),
            (None, _) if is_wanted => call.replace_all_uses_with(self.value(**rebuilt, call.ty())),
            (None, _) => {}
        }
        call.erase();
        Some(())
    }

    /// Converts a run of arguments to the run of parameters that stands for the same value.
    fn run(&self, arguments: &[Value<'m>], given: &[Place<'m>], wanted: &[Place<'m>]) -> Vec<Value<'m>> {
        if !self.rules.is_one_struct(given, wanted) {
            return vec![self.value(arguments[0], wanted[0].ty)];
        }
        let (slot, size) = self.slot_for(given, wanted);
        let fields = |places| self.rules.offsets(places).into_iter().map(|at| self.builder.offset(slot, at));
        match given {
            [Place { pointee: Some(_), .. }] => self.copy(slot, arguments[0], size),
            _ => fields(given).zip(arguments).for_each(|(at, &value)| _ = self.builder.store(value, at, 1)),
        }
        match wanted {
            [Place { pointee: Some(_), ty, .. }] => vec![self.value(slot, *ty)],
            _ => fields(wanted).zip(wanted).map(|(at, place)| *self.builder.load(place.ty, at, 1)).collect(),
        }
    }

    /// A stack slot that suits both views of a struct, and the size of the struct itself.
    fn slot_for(&self, given: &[Place<'m>], wanted: &[Place<'m>]) -> (Value<'m>, u64) {
        let views = [given, wanted].map(|places| match places {
            [Place { pointee: Some(Pointee { size, alignment, .. }), .. }] => (*size, *alignment),
            _ => (Some(self.rules.extent(places).0), 1),
        });
        let sizes = views.iter().filter_map(|(size, _)| *size);
        let content = self.module.context().integer_type(8).array(sizes.clone().max().unwrap_or(0));
        let slot = ir::entry_alloca(self.module, self.call.function(), content);
        if let Some(slot) = slot.strip_pointer_casts().as_instruction() {
            slot.set_alignment(slot.alignment().max(views[0].1.max(views[1].1) as u32));
        }
        (slot, sizes.min().unwrap_or(0))
    }

    fn copy(&self, to: Value<'m>, from: Value<'m>, bytes: u64) {
        let context = self.module.context();
        let [to, from] = [to, from].map(|pointer| self.value(pointer, context.pointer_type(space::GENERIC)));
        let arguments = [to, from, context.integer_type(64).integer(bytes), context.integer_type(1).zero()];
        self.builder.call_named(self.module, "llvm.memcpy.p0.p0.i64", context.void_type(), &arguments);
    }

    fn value(&self, value: Value<'m>, to: Type<'m>) -> Value<'m> {
        match (value.ty().kind(), to.kind()) {
            _ if value.ty() == to => value,
            (TypeKind::Pointer, TypeKind::Pointer) => {
                let generic =
                    self.builder.pointer_cast(value, self.module.context().pointer_type(space::GENERIC));
                self.builder.pointer_cast(generic, to)
            }
            (TypeKind::Pointer, TypeKind::Integer) => self.builder.cast(Cast::PtrToInt, value, to),
            (TypeKind::Integer, TypeKind::Pointer) => self.builder.cast(Cast::IntToPtr, value, to),
            (TypeKind::Integer, TypeKind::Integer) => self.builder.int_cast(value, to, false),
            _ => {
                let slot = ir::entry_alloca(self.module, self.call.function(), to);
                self.builder.store(value, slot, 16);
                *self.builder.load(to, slot, 16)
            }
        }
    }
}
