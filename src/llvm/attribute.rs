//! Attributes of functions and of calls.

use super::call::{FromRaw, IntoRaw, counted_text, sys};
use super::{Call, Context, Function, Type};
use std::ptr::null_mut;

handle!(Attribute(LLVMAttributeRef));

/// What an attribute is attached to.
#[derive(Clone, Copy)]
pub enum Position {
    Function,
    Result,
    Parameter(u32),
}

impl Position {
    fn index(self) -> u32 {
        match self {
            Self::Function => u32::MAX,
            Self::Result => 0,
            Self::Parameter(index) => index + 1,
        }
    }
}

/// LLVM's number for one of its own attributes; zero for any other name.
fn kind_number(name: &str) -> u32 {
    // SAFETY: LLVM only reads the name.
    unsafe { llvm!(LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len())) }
}

impl Context {
    /// One of LLVM's own attributes. `value` is zero for those that take none.
    pub fn attribute(&self, name: &str, value: u64) -> Attribute<'_> {
        let kind = kind_number(name);
        assert!(kind != 0, "LLVM has no attribute `{name}`");
        // SAFETY: the kind exists.
        unsafe { Attribute::wrap(llvm!(LLVMCreateEnumAttribute(self.raw(), kind, value))) }
    }

    pub fn type_attribute<'m>(&'m self, name: &str, ty: Type<'m>) -> Attribute<'m> {
        let kind = kind_number(name);
        assert!(kind != 0, "LLVM has no attribute `{name}`");
        // SAFETY: the kind exists.
        unsafe { Attribute::wrap(llvm!(LLVMCreateTypeAttribute(self.raw(), kind, ty.raw()))) }
    }

    pub fn string_attribute(&self, key: &str, value: &str) -> Attribute<'_> {
        let [(key, key_length), (value, value_length)] =
            [key, value].map(|text| (text.as_ptr().cast(), text.len() as u32));
        // SAFETY: LLVM copies both strings.
        unsafe {
            Attribute::wrap(llvm!(LLVMCreateStringAttribute(
                self.raw(),
                key,
                key_length,
                value,
                value_length
            )))
        }
    }
}

impl<'m> Attribute<'m> {
    methods! {
        fn is_string() -> bool = LLVMIsStringAttribute;
        fn is_type() -> bool = LLVMIsTypeAttribute;
        fn unchecked_number() -> u64 = LLVMGetEnumAttributeValue;
        fn unchecked_type() -> Type<'m> = LLVMGetTypeAttributeValue;
    }

    pub fn key(self) -> Option<String> {
        // SAFETY: it is a string attribute, whose key LLVM returns with its length.
        self.is_string()
            .then(|| unsafe { counted_text(|length| llvm!(LLVMGetStringAttributeKind(self.raw(), length))) })
    }

    pub fn text(self) -> Option<String> {
        // SAFETY: it is a string attribute, whose value LLVM returns with its length.
        self.is_string()
            .then(|| unsafe { counted_text(|length| llvm!(LLVMGetStringAttributeValue(self.raw(), length))) })
    }

    pub fn number(self) -> Option<u64> {
        (!self.is_string() && !self.is_type()).then(|| self.unchecked_number())
    }

    pub fn ty(self) -> Option<Type<'m>> {
        self.is_type().then(|| self.unchecked_type())
    }
}

/// A function or a call. Names are those of LLVM's own attributes, or else string keys.
pub trait Attributed<'m>: Copy {
    fn attributes(self, at: Position) -> Vec<Attribute<'m>>;
    fn attribute(self, at: Position, name: &str) -> Option<Attribute<'m>>;
    fn add_attribute(self, at: Position, attribute: Attribute<'m>);
    fn remove_attribute(self, at: Position, name: &str);

    fn has(self, name: &str) -> bool {
        self.attribute(Position::Function, name).is_some()
    }

    fn text_attribute(self, key: &str) -> Option<String> {
        self.attribute(Position::Function, key)?.text()
    }

    fn number(self, at: Position, name: &str) -> Option<u64> {
        self.attribute(at, name)?.number()
    }

    /// The type of a parameter that is passed as a pointer to a copy.
    fn byval_type(self, index: u32) -> Option<Type<'m>> {
        self.attribute(Position::Parameter(index), "byval")?.ty()
    }

    fn copy_attributes(self, at: Position, from: impl Attributed<'m>) {
        for attribute in from.attributes(at) {
            self.add_attribute(at, attribute);
        }
    }
}

macro_rules! attributed {
    ($holder:ident: $count:ident $list:ident $add:ident $get:ident $get_string:ident $remove:ident $remove_string:ident) => {
        impl<'m> Attributed<'m> for $holder<'m> {
            fn attributes(self, at: Position) -> Vec<Attribute<'m>> {
                // SAFETY: the array has the length that LLVM asks for.
                unsafe {
                    let mut attributes = vec![null_mut(); llvm!($count(self.raw(), at.index())) as usize];
                    llvm!($list(self.raw(), at.index(), attributes.as_mut_ptr()));
                    attributes.into_iter().map(|raw| Attribute::wrap(raw)).collect()
                }
            }

            fn attribute(self, at: Position, name: &str) -> Option<Attribute<'m>> {
                // SAFETY: LLVM only reads the name, and returns null or an attribute.
                unsafe {
                    Option::wrap(match kind_number(name) {
                        0 => llvm!($get_string(
                            self.raw(),
                            at.index(),
                            name.as_ptr().cast(),
                            name.len() as u32
                        )),
                        kind => llvm!($get(self.raw(), at.index(), kind)),
                    })
                }
            }

            fn add_attribute(self, at: Position, attribute: Attribute<'m>) {
                // SAFETY: both handles are live.
                unsafe { llvm!($add(self.raw(), at.index(), attribute.raw())) }
            }

            fn remove_attribute(self, at: Position, name: &str) {
                // SAFETY: LLVM only reads the name.
                unsafe {
                    match kind_number(name) {
                        0 => llvm!($remove_string(
                            self.raw(),
                            at.index(),
                            name.as_ptr().cast(),
                            name.len() as u32
                        )),
                        kind => llvm!($remove(self.raw(), at.index(), kind)),
                    }
                }
            }
        }
    };
}

attributed!(Function: LLVMGetAttributeCountAtIndex LLVMGetAttributesAtIndex LLVMAddAttributeAtIndex
    LLVMGetEnumAttributeAtIndex LLVMGetStringAttributeAtIndex
    LLVMRemoveEnumAttributeAtIndex LLVMRemoveStringAttributeAtIndex);
attributed!(Call: LLVMGetCallSiteAttributeCount LLVMGetCallSiteAttributes LLVMAddCallSiteAttribute
    LLVMGetCallSiteEnumAttribute LLVMGetCallSiteStringAttribute
    LLVMRemoveCallSiteEnumAttribute LLVMRemoveCallSiteStringAttribute);
