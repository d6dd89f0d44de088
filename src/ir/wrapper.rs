//! Functions that forward to another. The C API cannot clone a function or change its signature.

use crate::llvm::{
    Attributed, Builder, Call, CallingConvention, Cast, Function, Linkage, Module, ORIGIN_TAG, Position,
    Type, TypeKind, Value,
};

/// What OpenCL and its kin say about a kernel and its parameters.
const KERNEL_METADATA: &[&str] = &[
    ORIGIN_TAG,
    "reqd_work_group_size",
    "work_group_size_hint",
    "vec_type_hint",
    "kernel_arg_addr_space",
    "kernel_arg_access_qual",
    "kernel_arg_type",
    "kernel_arg_base_type",
    "kernel_arg_type_qual",
    "kernel_arg_name",
];

/// An unnamed, empty function like `model`. Parameters whose type changes lose their attributes.
pub fn look_alike<'m>(module: &'m Module, model: Function<'m>, signature: Type<'m>) -> Function<'m> {
    let function = look_alike_but_for_parameters(module, model, signature);
    for (index, (new, old)) in (0..).zip(function.parameters().zip(model.parameters())) {
        if new.ty() == old.ty() {
            function.copy_attributes(Position::Parameter(index), model);
        }
    }
    function
}

pub fn look_alike_but_for_parameters<'m>(
    module: &'m Module,
    model: Function<'m>,
    signature: Type<'m>,
) -> Function<'m> {
    let function = module.add_function("", signature);
    function.set_calling_convention(model.calling_convention());
    function.set_linkage(model.linkage());
    function.set_visibility(model.visibility());
    function.copy_attributes(Position::Function, model);
    if signature.result() == model.value_type().result() {
        function.copy_attributes(Position::Result, model);
    }
    model.copy_metadata_to(*function, module, KERNEL_METADATA);
    function
}

/// Moves a function's code to a new device function, and leaves it empty.
pub fn take_body<'m>(module: &'m Module, kernel: Function<'m>) -> Function<'m> {
    let body = look_alike(module, kernel, kernel.value_type());
    body.set_name(&format!("{}_body", kernel.name()));
    body.set_calling_convention(CallingConvention::C);
    body.set_linkage(Linkage::Internal);
    for index in 0..body.parameter_count() {
        body.remove_attribute(Position::Parameter(index), "byref");
        body.remove_attribute(Position::Parameter(index), "nvvm.grid_constant");
    }
    kernel.move_body_to(body);
    body
}

/// A call of a kernel's body passes by plain pointer what the kernel takes by reference.
pub fn pass_by_reference(call: Call<'_>) {
    (0..call.argument_count()).for_each(|index| call.remove_attribute(Position::Parameter(index), "byref"));
}

/// Fills the empty `wrapper` with an inlined call of `callee`. Integers may differ in width.
pub fn forward<'m>(module: &'m Module, wrapper: Function<'m>, callee: Function<'m>) {
    forward_with(module, wrapper, callee, |builder| {
        let pairs = wrapper.parameters().zip(callee.parameters());
        pairs.map(|(given, wanted)| resized(builder, given, wanted.ty())).collect()
    });
}

/// Extends or truncates the bits of an integer, of a vector of them, or of each one in a struct or an array.
pub fn resized<'m>(builder: &Builder<'m>, value: Value<'m>, to: Type<'m>) -> Value<'m> {
    if value.ty() == to {
        return value;
    }
    if matches!(to.kind(), TypeKind::Struct | TypeKind::Array) {
        let fields =
            to.as_array().map_or_else(|| to.fields(), |(element, length)| vec![element; length as usize]);
        return (0..).zip(fields).fold(to.poison(), |whole, (index, field)| {
            builder.insert_value(whole, resized(builder, builder.extract_value(value, index), field), index)
        });
    }
    let [old, new] = [value.ty(), to].map(|ty| builder.context.integer_type(ty.primitive_bits()));
    let value = if value.ty().lanes().is_some() { builder.freeze(value) } else { value };
    builder.cast(Cast::BitCast, builder.int_cast(builder.cast(Cast::BitCast, value, old), new, false), to)
}

/// Like [`forward`], with the arguments that `arguments` builds.
pub fn forward_with<'m>(
    module: &'m Module,
    wrapper: Function<'m>,
    callee: Function<'m>,
    arguments: impl FnOnce(&Builder<'m>) -> Vec<Value<'m>>,
) {
    let builder = Builder::in_new_block(module, wrapper);
    let call = builder.call(callee, callee.value_type().result(), &arguments(&builder));
    for index in 0..callee.parameter_count() {
        call.copy_attributes(Position::Parameter(index), callee);
    }
    call.add_attribute(Position::Function, module.context().attribute("alwaysinline", 0));
    module.describe_wrapper(call, callee);
    let result = Some(wrapper.value_type().result()).filter(|&ty| ty != module.context().void_type());
    builder.ret(result.map(|ty| resized(&builder, **call, ty)));
}

/// Only the host can launch a kernel, so its callers get its body as a device function.
pub fn outline_if_called<'m>(module: &'m Module, kernel: Function<'m>) {
    let calls = kernel.calls();
    if calls.is_empty() {
        return;
    }
    let body = take_body(module, kernel);
    for call in calls {
        call.set_callee(**body);
        call.set_calling_convention(CallingConvention::C);
        pass_by_reference(call);
    }
    forward(module, kernel, body);
}
