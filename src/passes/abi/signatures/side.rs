//! What the caller, or the callee, means by a signature. Only attributes tell a struct from its parts.

use super::matching::Rules;
use crate::ir::{producer, space};
use crate::llvm::{Attributed, Call, Function, Module, Position, Type};

/// LLVM's encoding of `captures(address)`.
const CAPTURES_ONLY_ADDRESS: u64 = 0x33;

/// A result that is returned through a pointer is not a parameter.
pub struct Side<'m> {
    pub result: Place<'m>,
    pub parameters: Vec<Place<'m>>,
}

/// A parameter or a result.
#[derive(Clone, Copy)]
pub struct Place<'m> {
    pub ty: Type<'m>,
    /// The struct that it points to, if that is what is passed.
    pub pointee: Option<Pointee>,
    pub role: Role,
}

/// clang marks a scalar `noundef`, and never what it makes of a struct.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Unknown,
    Scalar,
    /// A struct, or a field of one.
    Part,
}

#[derive(Clone, Copy)]
pub struct Pointee {
    /// Unoptimised Rust does not state it.
    pub size: Option<u64>,
    pub alignment: u64,
    pub evidence: Evidence,
}

/// Why a pointer is taken for a struct.
#[derive(Clone, Copy, PartialEq)]
pub enum Evidence {
    /// `byval` or the like.
    Marked,
    /// Optimising rustc says that it does not outlive the call.
    Temporary,
    /// It may be just a reference.
    Aligned,
    /// This rustc would have called it temporary, so it is most likely a reference.
    Lasting,
}

impl Pointee {
    pub fn is_marked(self) -> bool {
        self.evidence == Evidence::Marked
    }
}

/// clang gives every function this attribute, and rustc none.
pub fn is_from_clang(function: Function<'_>) -> bool {
    function.has("stack-protector-buffer-size")
}

/// Whether every rustc that wrote a part of the program says which pointers are temporary.
pub fn marks_temporaries(module: &Module) -> bool {
    producer::oldest_rustc(module).is_some_and(|rustc| rustc.minor >= 92)
}

impl<'m> Side<'m> {
    /// The caller's, without any variable arguments, and the callee's.
    pub fn of_both(rules: &Rules, call: Call<'m>, callee: Function<'m>) -> (Self, Self) {
        let (mut given, wanted) = (Self::of_caller(rules, call), Self::of_callee(rules, callee));
        if callee.value_type().is_variadic() {
            given.parameters.truncate(wanted.parameters.len());
        }
        (given, wanted)
    }

    fn of_caller(rules: &Rules, call: Call<'m>) -> Self {
        let types: Vec<_> = call.arguments().map(|argument| argument.ty()).collect();
        let mut places = places(rules, call, &types, is_from_clang(call.function()), |at| {
            call.number(at, "captures") == Some(CAPTURES_ONLY_ADDRESS)
        });
        for (place, argument) in places.iter_mut().zip(call.arguments()) {
            let slot = argument.strip_pointer_casts().as_instruction().and_then(|slot| slot.allocated_type());
            if let Some(pointee) = &mut place.pointee {
                pointee.size = pointee.size.or(slot.map(|content| rules.layout.size(content)));
            }
        }
        Self::new(call, call.ty(), places)
    }

    fn of_callee(rules: &Rules, callee: Function<'m>) -> Self {
        let signature = callee.value_type();
        let mut places = places(rules, callee, &signature.parameters(), is_from_clang(callee), |at| {
            callee.attribute(at, "dead_on_return").is_some()
        });
        // The optimiser takes `noundef` from an unused parameter.
        for (place, _) in places.iter_mut().zip(callee.parameters()).filter(|(_, value)| !value.is_used()) {
            place.role = Role::Unknown;
        }
        Self::new(callee, signature.result(), places)
    }

    fn new(holder: impl Attributed<'m>, result: Type<'m>, mut parameters: Vec<Place<'m>>) -> Self {
        let result = match holder.attribute(Position::Parameter(0), "sret") {
            Some(_) => parameters.remove(0),
            None => Place { ty: result, pointee: None, role: Role::Unknown },
        };
        Self { result, parameters }
    }
}

fn places<'m>(
    rules: &Rules,
    holder: impl Attributed<'m>,
    types: &[Type<'m>],
    is_from_clang: bool,
    is_temporary: impl Fn(Position) -> bool,
) -> Vec<Place<'m>> {
    let has = |index: u32, name| holder.attribute(Position::Parameter(index), name).is_some();
    let is_part = |index| !["noundef", "sret", "byref"].iter().any(|name| has(index, name));
    let place = |(index, &ty): (u32, &Type<'m>)| {
        let role = match is_part(index) {
            _ if !is_from_clang || !rules.spreads_structs => Role::Unknown,
            false => Role::Scalar,
            true => Role::Part,
        };
        let at = Position::Parameter(index);
        let may_be_copy =
            rules.spreads_structs && !is_from_clang && ty.address_space() == Some(space::GENERIC);
        let unmarked =
            || may_be_copy.then(|| unmarked_pointee(rules, holder, at, is_temporary(at))).flatten();
        Place { ty, pointee: marked_pointee(rules, holder, at).or_else(unmarked), role }
    };
    (0..).zip(types).map(place).collect()
}

fn marked_pointee<'m>(rules: &Rules, holder: impl Attributed<'m>, at: Position) -> Option<Pointee> {
    let content = ["byval", "byref", "sret"].into_iter().find_map(|name| holder.attribute(at, name)?.ty())?;
    let alignment = holder.number(at, "align");
    Some(Pointee {
        size: Some(rules.layout.size(content)),
        alignment: alignment.unwrap_or(rules.layout.alignment(content).into()),
        evidence: Evidence::Marked,
    })
}

fn unmarked_pointee<'m>(
    rules: &Rules,
    holder: impl Attributed<'m>,
    at: Position,
    is_temporary: bool,
) -> Option<Pointee> {
    let size = holder.number(at, "dereferenceable");
    if size.is_some() && holder.attribute(at, "noalias").is_none() {
        return None;
    }
    let evidence = match size {
        _ if is_temporary => Evidence::Temporary,
        Some(_) if rules.marks_temporaries => Evidence::Lasting,
        _ => Evidence::Aligned,
    };
    Some(Pointee { size, alignment: holder.number(at, "align")?, evidence })
}
