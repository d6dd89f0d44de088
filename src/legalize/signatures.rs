//! Two compilers may spell one C signature differently in IR. LLVM takes such a call as undefined,
//! so it is rebuilt with conversions, or refused if the two really differ.

use crate::diagnostics::demangle;
use crate::ir::{self, fault::Fault, space};
use crate::llvm::{
    Attributed, Builder, Call, Cast, Function, Layout, Module, Position, Type, TypeKind, Value,
};

pub fn reconcile(module: &Module) {
    let Some(layout) = module.layout() else { return };
    for callee in module.functions().filter(|function| !function.is_intrinsic()).collect::<Vec<_>>() {
        for call in callee.calls().into_iter().filter(|call| call.signature() != callee.content_type()) {
            let converter = Converter {
                module,
                layout: &layout,
                builder: Builder::before(module, *call),
                caller: call.function(),
            };
            if let Some(result) = converter.call(call, callee) {
                call.replace_with(result);
                continue;
            }
            let (name, declared, defined) =
                (demangle(&callee.name()), call.signature(), callee.content_type());
            let fault = Fault::new(format!("`{name}` is called as `{declared}`, but is `{defined}`"));
            fault.help("make its declaration match its definition").plant(module, *call);
            call.erase();
        }
    }
}

struct Converter<'a, 'm> {
    module: &'m Module<'m>,
    layout: &'a Layout,
    builder: Builder<'m>,
    caller: Function<'m>,
}

/// The type of a struct that is passed as a pointer to a copy.
fn by_value<'m>(holder: impl Attributed<'m>, index: u32) -> Option<Type<'m>> {
    holder.attribute(Position::Parameter(index), "byval")?.ty()
}

impl<'m> Converter<'_, 'm> {
    fn call(&self, call: Call<'m>, callee: Function<'m>) -> Option<Value<'m>> {
        let (signature, fixed) = (callee.content_type(), callee.parameter_count());
        (call.argument_count() == fixed || (signature.is_variadic() && call.argument_count() > fixed))
            .then_some(())?;
        let mut wanted = signature.parameters().into_iter();
        let arguments = (0..).zip(call.arguments()).map(|(index, argument)| {
            match (wanted.next(), by_value(call, index), by_value(callee, index)) {
                (None, ..) => Some(argument),
                (Some(ty), Some(given), None) if ty.address_space().is_none() => {
                    self.value(*self.builder.load(given, argument, 1), ty)
                }
                (Some(ty), None, Some(content)) if argument.ty().address_space().is_none() => {
                    self.value(self.spilled(argument, content)?, ty)
                }
                (Some(ty), ..) => self.value(argument, ty),
            }
        });
        let rebuilt = self.builder.call(callee, signature.result(), &arguments.collect::<Option<Vec<_>>>()?);
        (0..fixed).for_each(|index| rebuilt.copy_attributes(Position::Parameter(index), callee));
        if call.is_used() { self.value(**rebuilt, call.ty()) } else { Some(**rebuilt) }
    }

    fn value(&self, value: Value<'m>, to: Type<'m>) -> Option<Value<'m>> {
        let from = value.ty();
        let is_compound =
            |ty: Type| matches!(ty.kind(), TypeKind::Struct | TypeKind::Array | TypeKind::Vector);
        let is_same_size = self.layout.size(from) == self.layout.size(to);
        match (from.kind(), to.kind()) {
            _ if from == to => Some(value),
            (TypeKind::Pointer, TypeKind::Pointer) => {
                let generic =
                    self.builder.pointer_cast(value, self.module.context().pointer_type(space::GENERIC));
                Some(self.builder.pointer_cast(generic, to))
            }
            (TypeKind::Pointer, TypeKind::Integer) if is_same_size => {
                Some(self.builder.cast(Cast::PointerToInteger, value, to))
            }
            (TypeKind::Integer, TypeKind::Pointer) if is_same_size => {
                Some(self.builder.cast(Cast::IntegerToPointer, value, to))
            }
            (TypeKind::Integer, TypeKind::Integer) if is_same_size => {
                Some(self.builder.resize(value, to, false))
            }
            _ if is_compound(from) || is_compound(to) => {
                Some(*self.builder.load(to, self.spilled(value, to)?, 16))
            }
            _ => None,
        }
    }

    /// A pointer to a copy of `value`, if that can be read as `content`.
    fn spilled(&self, value: Value<'m>, content: Type<'m>) -> Option<Value<'m>> {
        let size = self.layout.size(content);
        (size > 0 && size == self.layout.size(value.ty())).then_some(())?;
        let slot = ir::stack_slot(self.module, self.caller, content);
        self.builder.store(value, slot, 16);
        Some(slot)
    }
}
