//! Which of a call's arguments stand for which of its callee's parameters.

use super::side::{Place, Pointee, Role};
use crate::llvm::{DataLayout, Type, TypeKind};

type Run<'p, 'm> = &'p [Place<'m>];

pub struct Rules<'a> {
    pub layout: &'a DataLayout,
    /// Whether clang may pass a struct as several parameters, and rustc as an unmarked pointer.
    pub spreads_structs: bool,
    pub marks_temporaries: bool,
}

impl Rules<'_> {
    /// The lengths of the runs that the two lists can start with.
    fn steps(&self, given: Run, wanted: Run) -> Vec<(usize, usize)> {
        let longer_given = (1..=given.len()).map(|length| (length, 1));
        let lengths = longer_given.chain((2..=wanted.len()).map(|length| (1, length)));
        let are_alike = |&(one, other): &(usize, usize)| {
            given
                .get(..one)
                .zip(wanted.get(..other))
                .is_some_and(|(given, wanted)| self.are_alike(given, wanted))
        };
        lengths.filter(are_alike).collect()
    }

    /// The number of ways to match what is left of the lists, from each pair of positions.
    fn ways(&self, given: Run, wanted: Run) -> Vec<Vec<u8>> {
        let mut ways = vec![vec![0u8; wanted.len() + 1]; given.len() + 1];
        ways[given.len()][wanted.len()] = 1;
        for from in (0..given.len()).rev() {
            for to in (0..wanted.len()).rev() {
                let steps = self.steps(&given[from..], &wanted[to..]).into_iter();
                ways[from][to] =
                    steps.map(|(one, other)| ways[from + one][to + other]).fold(0, u8::saturating_add);
            }
        }
        ways
    }

    /// Whether there is any way to divide both lists into runs that hold the same value.
    pub fn can_match(&self, given: Run, wanted: Run) -> bool {
        self.ways(given, wanted)[0][0] > 0
    }

    /// Divides both lists into runs that hold the same value.
    /// `None` unless there is just one way to do that.
    pub fn runs<'p, 'm>(
        &self,
        given: Run<'p, 'm>,
        wanted: Run<'p, 'm>,
    ) -> Option<Vec<(Run<'p, 'm>, Run<'p, 'm>)>> {
        let ways = self.ways(given, wanted);
        if ways[0][0] != 1 {
            return None;
        }
        let (mut from, mut to) = (0, 0);
        let runs = std::iter::from_fn(|| {
            let mut steps = self.steps(&given[from..], &wanted[to..]).into_iter();
            let (one, other) = steps.find(|(one, other)| ways[from + one][to + other] > 0)?;
            let run = (&given[from..][..one], &wanted[to..][..other]);
            (from, to) = (from + one, to + other);
            Some(run)
        });
        Some(runs.collect())
    }

    pub fn are_alike(&self, given: &[Place], wanted: &[Place]) -> bool {
        match (given, wanted) {
            _ if self.is_one_struct(given, wanted) => true,
            ([one], [other]) => {
                let is_copy = |place: &Place| place.pointee.is_some_and(Pointee::is_marked);
                let are_pointers = one.ty.address_space().and(other.ty.address_space()).is_some();
                match (is_copy(one), is_copy(other)) {
                    (true, true) => false,
                    (false, false) => self.converts(one.ty, other.ty),
                    _ => are_pointers,
                }
            }
            _ => false,
        }
    }

    /// Whether the runs are two ways to pass a struct, so that it must be copied between them.
    pub fn is_one_struct(&self, given: &[Place], wanted: &[Place]) -> bool {
        match (given, wanted) {
            ([Place { pointee: Some(one), .. }], [Place { pointee: Some(other), .. }]) => {
                (one.is_marked() || other.is_marked()) && one.size.zip(other.size).is_none_or(|(a, b)| a == b)
            }
            ([Place { pointee: Some(source), .. }], fields) => {
                // A wider read than the struct would go past its end.
                let is_readable = source.size.is_some() || self.extent(fields).1 <= source.alignment;
                is_readable && self.holds(*source, fields)
            }
            (fields, [Place { pointee: Some(target), .. }]) => self.holds(*target, fields),
            ([packed], pair @ [_, _]) | (pair @ [_, _], [packed]) => {
                let is_plain = |field: &Place| !field.ty.is_compound() && field.ty.address_space().is_none();
                self.is_packing(packed.ty)
                    && packed.role != Role::Scalar
                    && pair.iter().all(is_plain)
                    && self.extent(pair).0 == self.layout.size(packed.ty)
            }
            _ => false,
        }
    }

    fn holds(&self, whole: Pointee, fields: &[Place]) -> bool {
        let (size, alignment) = self.extent(fields);
        let is_laid_out_alike = alignment <= whole.alignment
            && size.is_multiple_of(whole.alignment)
            && whole.size.is_none_or(|known| known == size);
        match fields {
            [only] if only.ty.address_space().is_some() => false,
            _ if !whole.is_marked() && fields.iter().any(|field| field.role == Role::Scalar) => false,
            [_] if whole.is_marked() && whole.size == Some(size) => true,
            [only] if self.is_packing(only.ty) => {
                whole.alignment <= size && whole.size.is_none_or(|known| known <= size && 2 * known > size)
            }
            [_] => is_laid_out_alike,
            // rustc spreads two scalars just as clang does.
            [one, other] if !one.ty.is_compound() && !other.ty.is_compound() => false,
            _ => self.spreads_structs && size > 8 && is_laid_out_alike,
        }
    }

    /// Whether clang passes small structs as this type.
    fn is_packing(&self, ty: Type<'_>) -> bool {
        let is_two_words =
            ty.as_array().is_some_and(|(word, count)| word.integer_bits() == Some(32) && count == 2);
        self.spreads_structs && (is_two_words || matches!(ty.integer_bits(), Some(16 | 32)))
    }

    /// Whether a value of one type can be given as the other.
    pub fn converts(&self, from: Type<'_>, to: Type<'_>) -> bool {
        let is_word = |ty: Type| matches!(ty.kind(), TypeKind::Pointer | TypeKind::Integer);
        let is_same_size =
            || from.is_sized() && to.is_sized() && self.layout.size(from) == self.layout.size(to);
        from == to
            || from.address_space().and(to.address_space()).is_some()
            || (((is_word(from) && is_word(to)) || from.is_compound() || to.is_compound()) && is_same_size())
    }

    /// Where each of these lies in a C struct of them.
    pub fn offsets(&self, fields: &[Place]) -> Vec<u64> {
        let placed = fields.iter().scan(0u64, |end, field| {
            let offset = end.next_multiple_of(self.layout.alignment(field.ty).into());
            *end = offset + self.layout.size(field.ty);
            Some(offset)
        });
        placed.collect()
    }

    /// The size and alignment of a C struct of these.
    pub fn extent(&self, fields: &[Place]) -> (u64, u64) {
        let alignment = fields.iter().map(|field| self.layout.alignment(field.ty)).max().unwrap_or(1).into();
        let last = fields.last().zip(self.offsets(fields).pop());
        let end = last.map_or(0, |(field, offset)| offset + self.layout.size(field.ty));
        (end.next_multiple_of(alignment), alignment)
    }
}
