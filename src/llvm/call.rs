//! Calls into LLVM. Every signature comes from llvm-sys, whether LLVM is loaded or linked.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_char};

/// All of llvm-sys under one name. The loaded flavour is LLVM 19's API, which is the baseline.
pub mod sys {
    #[cfg(not(feature = "static-llvm"))]
    use llvm_sys as api;
    #[cfg(feature = "static-llvm")]
    use {llvm_sys as _, llvm_sys_static as api};

    pub use api::{
        analysis::*, bit_reader::*, bit_writer::*, comdat::*, core::*, debuginfo::*, disassembler::*,
        error::*, error_handling::*, ir_reader::*, linker::*, prelude::*, support::*, target::*,
        target_machine::*, transforms::pass_builder::*, *,
    };

    // LLVM 20 added these, so a caller must check the version.
    #[cfg(not(feature = "static-llvm"))]
    unsafe extern "C" {
        pub fn LLVMGetSyncScopeID(
            context: LLVMContextRef,
            name: *const std::ffi::c_char,
            length: usize,
        ) -> u32;
        pub fn LLVMSetAtomicSyncScopeID(atomic: LLVMValueRef, id: u32);
    }
}

#[cfg(not(feature = "static-llvm"))]
macro_rules! inferred {
    ($argument:expr) => {
        _
    };
}

/// The address of an LLVM function, looked up on first use. The closure is never called: it only
/// lends llvm-sys's signature, so nothing is linked.
#[cfg(not(feature = "static-llvm"))]
macro_rules! function {
    ($name:ident($($argument:expr),*)) => {{
        static SLOT: $crate::llvm::library::Slot = $crate::llvm::library::Slot::new();
        SLOT.typed_like(stringify!($name), || {
            let declared: unsafe extern "C" fn($(inferred!($argument)),*) -> _ =
                $crate::llvm::call::sys::$name;
            declared
        })
    }};
}

#[cfg(feature = "static-llvm")]
macro_rules! function {
    ($name:ident($($argument:expr),*)) => {{
        #[allow(deprecated)]
        $crate::llvm::call::sys::$name
    }};
}

/// Calls an LLVM function. `as u32` receives a C enum as an integer, because a newer LLVM returns
/// values that llvm-sys's enums lack.
macro_rules! llvm {
    ($name:ident($argument:expr) as u32) => {
        $crate::llvm::call::returning_integer(function!($name($argument)))($argument)
    };
    ($name:ident($($argument:expr),* $(,)?)) => {{
        if const { $crate::llvm::call::may_edit(stringify!($name)) } {
            $crate::llvm::call::count_edit();
        }
        function!($name($($argument),*))($($argument),*)
    }};
}

thread_local! {
    static EDITS: Cell<u64> = const { Cell::new(0) };
}

/// How many calls this thread has made that may have changed IR. If it is the same after a pass,
/// that pass changed nothing.
pub fn edit_count() -> u64 {
    EDITS.get()
}

pub fn count_edit() {
    EDITS.set(EDITS.get() + 1);
}

/// Whether the C function of this name may change IR. Its verb, after `LLVM`, tells.
pub const fn may_edit(name: &str) -> bool {
    matches!(
        name.as_bytes().split_at("LLVM".len()).1,
        [b'A', b'd', b'd', ..] // Add
            | [b'A', b'l' | b'p', ..] // AliasSet, Append
            | [b'B', b'u', ..] // Build
            | [b'D', b'e', ..] // Delete
            | [b'G', b'l', b'o', b'b', b'a', b'l', b'S' | b'E', ..] // GlobalSet, GlobalErase
            | [b'I', b'n', b's', ..] // Insert, Instruction
            | [b'L' | b'R', ..] // Link, Remove, Replace, Run
            | [b'M', b'o', b'v', ..] // Move
            | [b'S', b'e', ..] // Set
            | [b'S', b't', b'r', b'i', ..] // Strip
    )
}

/// # Safety
/// `Enum` must be a C enum.
pub unsafe fn returning_integer<Argument, Enum>(
    function: unsafe extern "C" fn(Argument) -> Enum,
) -> unsafe extern "C" fn(Argument) -> u32 {
    // SAFETY: a C enum is returned as a 32-bit integer.
    unsafe { std::mem::transmute(function) }
}

/// A Rust value that the C API takes as `Raw`.
pub trait IntoRaw<Raw> {
    fn raw(self) -> Raw;
}

/// A Rust value that the C API returns as `Raw`.
pub trait FromRaw<Raw> {
    /// # Safety
    /// A pointer must be live for `Self`'s lifetime, and point to the kind of object `Self` names.
    unsafe fn wrap(raw: Raw) -> Self;
}

macro_rules! plain_conversions {
    ($($rust:ty, $raw:ty, $into:expr, $from:expr;)*) => {$(
        impl IntoRaw<$raw> for $rust {
            fn raw(self) -> $raw {
                $into(self)
            }
        }
        impl FromRaw<$raw> for $rust {
            unsafe fn wrap(raw: $raw) -> Self {
                $from(raw)
            }
        }
    )*};
}

plain_conversions! {
    (), (), std::convert::identity, std::convert::identity;
    u32, u32, std::convert::identity, std::convert::identity;
    u64, u64, std::convert::identity, std::convert::identity;
    u32, i32, u32::cast_signed, i32::cast_unsigned;
    bool, i32, i32::from, |raw| raw != 0;
}

impl<Pointee, Handle: FromRaw<*mut Pointee>> FromRaw<*mut Pointee> for Option<Handle> {
    unsafe fn wrap(raw: *mut Pointee) -> Self {
        // SAFETY: the caller vouches for any pointer that is not null.
        (!raw.is_null()).then(|| unsafe { Handle::wrap(raw) })
    }
}

/// The answer of `LLVMIsA…`, for kinds that have no handle of their own.
impl FromRaw<sys::LLVMValueRef> for bool {
    unsafe fn wrap(raw: sys::LLVMValueRef) -> Self {
        !raw.is_null()
    }
}

/// Declares a copyable handle to something that a module or its context owns.
macro_rules! handle {
    ($(#[$doc:meta])* $name:ident($raw:ident)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub struct $name<'m>(sys::$raw, std::marker::PhantomData<&'m ()>);
        handle!(@convert $name, $raw, |handle| handle.0, |raw| Self(raw, std::marker::PhantomData));
    };
    ($(#[$doc:meta])* $name:ident: $parent:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        pub struct $name<'m>($parent<'m>);

        impl<'m> std::ops::Deref for $name<'m> {
            type Target = $parent<'m>;
            fn deref(&self) -> &$parent<'m> {
                &self.0
            }
        }
        // SAFETY: a handle of this kind is also one of its parent's kind.
        handle!(@convert $name, LLVMValueRef, |handle| handle.0.raw(), |raw| Self(unsafe { $parent::wrap(raw) }));
    };
    (@convert $name:ident, $raw:ident, |$handle:ident| $into:expr, |$pointer:ident| $from:expr) => {
        impl IntoRaw<sys::$raw> for $name<'_> {
            fn raw(self) -> sys::$raw {
                let $handle = self;
                $into
            }
        }
        impl FromRaw<sys::$raw> for $name<'_> {
            unsafe fn wrap($pointer: sys::$raw) -> Self {
                $from
            }
        }
    };
}

/// Declares methods that pass their handle and arguments straight to one LLVM function.
macro_rules! methods {
    ($($(#[$doc:meta])* $visibility:vis fn $method:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? = $name:ident;)*) => {$(
        $(#[$doc])*
        $visibility fn $method(self, $($argument: $type),*) $(-> $result)? {
            // SAFETY: handles are live, and their types are the kinds that the function takes.
            unsafe { FromRaw::wrap(llvm!($name(self.raw() $(, $argument.raw())*))) }
        }
    )*};
}

/// Declares a Rust enum over the part of a C enum that the linker tells apart.
macro_rules! mirrored_enum {
    ($(#[$doc:meta])* $name:ident: $raw:ident { $($variant:ident = $value:ident),* $(,)? } $(else $other:ident)?) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(dead_code, clippy::upper_case_acronyms)]
        #[allow(clippy::enum_variant_names, reason = "they are LLVM's names")]
        pub enum $name { $($variant,)* $($other)? }

        impl IntoRaw<sys::$raw> for $name {
            fn raw(self) -> sys::$raw {
                match self {
                    $(Self::$variant => sys::$raw::$value,)*
                    $(Self::$other => unreachable!("only ever read from LLVM"),)?
                }
            }
        }
        $(mirrored_enum!(@read $name, $raw, $other);)?
        impl $name {
            #[allow(dead_code)]
            const KNOWN: &[(u32, Self)] = &[$((sys::$raw::$value as u32, Self::$variant)),*];
        }
    };
    (@read $name:ident, $raw:ident, $other:ident) => {
        impl $name {
            fn from_integer(raw: u32) -> Self {
                const TABLE: [$name; 128] = {
                    let (mut table, mut index) = ([$name::$other; 128], 0);
                    while index < $name::KNOWN.len() {
                        table[$name::KNOWN[index].0 as usize] = $name::KNOWN[index].1;
                        index += 1;
                    }
                    table
                };
                TABLE.get(raw as usize).copied().unwrap_or(Self::$other)
            }
        }
    };
}

/// Walks one of LLVM's linked lists. The current item may be erased along the way, but not the next.
pub fn list<Item: Copy>(
    first: Option<Item>,
    next: impl Fn(Item) -> Option<Item>,
) -> impl Iterator<Item = Item> {
    std::iter::successors(first, move |&item| next(item))
}

/// A slice of handles as the C API's pointer and count. LLVM only reads through the pointer.
pub fn array<Raw, Handle: IntoRaw<Raw>>(handles: &[Handle]) -> (*mut Raw, u32) {
    const { assert!(size_of::<Handle>() == size_of::<Raw>()) };
    (handles.as_ptr().cast_mut().cast(), handles.len() as u32)
}

pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "")).unwrap_or_default()
}

/// Copies the text that `get` returns with its length.
///
/// # Safety
/// `get` must return null, or as many readable bytes as it reports.
pub unsafe fn counted_text<Length: Default + TryInto<usize>>(
    get: impl FnOnce(&mut Length) -> *const c_char,
) -> String {
    let mut length = Length::default();
    let start = get(&mut length);
    if start.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    let bytes = unsafe { std::slice::from_raw_parts(start.cast(), length.try_into().unwrap_or(0)) };
    String::from_utf8_lossy(bytes).into_owned()
}

/// # Safety
/// `text` must be null or a C string.
pub unsafe fn borrowed_text(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

/// # Safety
/// `message` must be null, or a string that LLVM has handed over.
pub unsafe fn owned_text(message: *mut c_char) -> String {
    // SAFETY: the caller's promise; the string is freed once, after it is copied.
    unsafe {
        let text = borrowed_text(message);
        llvm!(LLVMDisposeMessage(message));
        text
    }
}

/// # Safety
/// `buffer` must be one that LLVM has handed over.
pub unsafe fn owned_bytes(buffer: sys::LLVMMemoryBufferRef) -> Vec<u8> {
    // SAFETY: the caller's promise; the buffer is freed once, after it is copied.
    unsafe {
        let start = llvm!(LLVMGetBufferStart(buffer)).cast();
        let bytes = std::slice::from_raw_parts(start, llvm!(LLVMGetBufferSize(buffer))).to_vec();
        llvm!(LLVMDisposeMemoryBuffer(buffer));
        bytes
    }
}
