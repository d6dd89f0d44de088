//! Widens parameters such as `i24`, for which PTX has no type.

use crate::ir::wrapper;
use crate::llvm::{Module, Type};

/// The calls of a widened function are left to be reconciled with its new signature.
pub fn widen(module: &Module) {
    for function in
        module.definitions().filter(|function| !function.content_type().is_variadic()).collect::<Vec<_>>()
    {
        // The back end itself widens a device function's integers of up to 64 bits.
        let narrowest = if function.is_kernel() { 2 } else { 65 };
        let widened = |ty: Type<'_>| {
            ty.integer_bits()
                .filter(|&bits| bits >= narrowest)
                .map(|bits| module.context().integer_type(bits.next_power_of_two().max(8)))
        };
        let given = function.content_type();
        let parameters: Vec<_> = given.parameters().into_iter().map(|ty| widened(ty).unwrap_or(ty)).collect();
        let signature = widened(given.result()).unwrap_or(given.result()).function(&parameters);
        if signature != given {
            let successor = wrapper::look_alike(module, function, signature);
            let body = wrapper::take_body(module, function);
            function.replace_with(*successor);
            wrapper::forward(module, successor, body);
        }
    }
}
