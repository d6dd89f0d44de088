//! Two compilers may spell one C signature differently in IR. LLVM takes such a call as undefined,
//! so it is rebuilt with conversions, or refused if the two really differ.

mod matching;
mod side;

use crate::diagnostics::demangle;
use crate::ir::{self, fault::Fault, space};
use crate::llvm::{Attributed, Builder, Call, Cast, Function, Module, Position, Type, TypeKind, Value};
use crate::target::Target;
use matching::Rules;
use side::{Place, Pointee, Side, is_from_clang};

pub fn reconcile(module: &Module, target: &dyn Target) {
    let Some(layout) = module.layout() else { return };
    let rules = Rules { layout: &layout, spreads_structs: target.spreads_structs() };
    for callee in module.functions().filter(|function| !function.is_intrinsic()).collect::<Vec<_>>() {
        let is_callee_from_clang = is_from_clang(callee);
        let is_mixed = |call: Call| is_from_clang(call.function()) != is_callee_from_clang;
        for call in callee.calls() {
            let (declared, defined) = (call.signature(), callee.content_type());
            let clashes = || {
                let (given, wanted) = (Side::of_caller(&rules, call), Side::of_callee(&rules, callee));
                given
                    .parameters
                    .into_iter()
                    .zip(wanted.parameters)
                    .any(|(one, other)| one.clashes_with(other))
            };
            let name = || demangle(&callee.name());
            let fault = if declared != defined {
                let builder = Builder::before(module, *call);
                if (Converter { module, rules: &rules, builder, call, callee }).rebuild().is_some() {
                    continue;
                }
                Fault::new(format!("`{}` is called as `{declared}`, but is `{defined}`", name()))
                    .help("make its declaration match its definition, and pass structs by pointer")
            } else if rules.spreads_structs && is_mixed(call) && clashes() {
                Fault::new(format!(
                    "`{}` takes a struct of one pointer, on which rustc and clang differ",
                    name()
                ))
                .help("make the struct `#[repr(transparent)]`")
            } else {
                continue;
            };
            fault.plant(module, *call);
            call.erase();
        }
    }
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
        let (mut given, wanted) = (Side::of_caller(rules, call), Side::of_callee(rules, callee));
        let destination = given.result.pointee.map(|_| arguments.remove(0));
        if callee.content_type().is_variadic() {
            given.parameters.truncate(wanted.parameters.len());
        }
        let runs = rules.runs(&given.parameters, &wanted.parameters)?;
        let is_in_memory = given.result.pointee.or(wanted.result.pointee).is_some();
        let is_wanted = call.is_used() || destination.is_some();
        let is_result_alike = match is_in_memory {
            true => self.is_one_result(given.result, wanted.result),
            false => !is_wanted || rules.converts(wanted.result.ty, given.result.ty),
        };
        is_result_alike.then_some(())?;

        let returned = is_in_memory.then(|| self.slot_for(&[given.result], &[wanted.result]));
        let mut passed = Vec::new();
        if let Some((slot, _)) = returned.filter(|_| wanted.result.pointee.is_some()) {
            passed.push(self.value(slot, wanted.result.ty));
        }
        let (mut from, mut to) = (0, 0);
        for (one, other) in runs {
            let (given, wanted) = (&given.parameters[from..][..one], &wanted.parameters[to..][..other]);
            passed.extend(self.run(&arguments[from..][..one], given, wanted));
            (from, to) = (from + one, to + other);
        }
        passed.extend(&arguments[from..]);
        let rebuilt = self.builder.call(callee, callee.content_type().result(), &passed);
        (0..callee.parameter_count())
            .for_each(|index| rebuilt.copy_attributes(Position::Parameter(index), callee));

        if let Some((slot, _)) = returned.filter(|_| wanted.result.pointee.is_none()) {
            self.builder.store(**rebuilt, slot, 16);
        }
        match (returned, destination) {
            (Some((slot, size)), Some(destination)) => self.copy(destination, slot, size),
            (Some((slot, _)), None) => call.replace_uses(*self.builder.load(call.ty(), slot, 16)),
            (None, _) if is_wanted => call.replace_uses(self.value(**rebuilt, call.ty())),
            (None, _) => {}
        }
        call.erase();
        Some(())
    }

    /// As for a parameter, but a struct of one pointer cannot be mistaken here.
    fn is_one_result(&self, given: Place<'m>, wanted: Place<'m>) -> bool {
        let as_value = |place: Place<'m>| match (place.pointee, place.ty.address_space()) {
            (None, Some(space)) => {
                let bits = 8 * self.rules.layout.pointer_size(space);
                Place { ty: self.module.context().integer_type(bits), ..place }
            }
            _ => place,
        };
        given.ty.is_sized()
            && wanted.ty.is_sized()
            && self.rules.is_one_struct(&[as_value(given)], &[as_value(wanted)])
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
        let slot = ir::stack_slot(self.module, self.call.function(), content);
        if let Some(slot) = slot.without_casts().as_instruction() {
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
            (TypeKind::Pointer, TypeKind::Integer) => self.builder.cast(Cast::PointerToInteger, value, to),
            (TypeKind::Integer, TypeKind::Pointer) => self.builder.cast(Cast::IntegerToPointer, value, to),
            (TypeKind::Integer, TypeKind::Integer) => self.builder.resize(value, to, false),
            _ => {
                let slot = ir::stack_slot(self.module, self.call.function(), to);
                self.builder.store(value, slot, 16);
                *self.builder.load(to, slot, 16)
            }
        }
    }
}
