//! An opcode, cut at its dots. It notes each modifier that the decoder asks for, so that an instruction
//! with any other can be refused.

use std::cell::Cell;

pub struct Opcode<'a> {
    pub name: &'a str,
    /// Whether its first type ends in `x2`, as `f16x2` does. The modifier is then one lane's type.
    pub is_paired: bool,
    /// Each with whether it has been asked for.
    modifiers: Vec<(&'a str, Cell<bool>)>,
}

impl<'a> Opcode<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut words = text.split('.');
        let name = words.next().unwrap_or_default();
        let is_paired = words.clone().any(|word| word.ends_with("x2"));
        let modifiers =
            words.map(|word| (word.strip_suffix("x2").unwrap_or(word), Cell::new(false))).collect();
        Self { name, is_paired, modifiers }
    }

    /// The meaning of the first modifier that has one.
    pub fn find<T>(&self, named: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        first_known(self.modifiers.iter(), named)
    }

    pub fn find_last<T>(&self, named: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        first_known(self.modifiers.iter().rev(), named)
    }

    pub fn choose<T: Copy>(&self, choices: &[(&str, T)]) -> Option<T> {
        self.find(|word| Some(choices.iter().find(|(name, _)| *name == word)?.1))
    }

    pub fn one_of<'c>(&self, choices: &[&'c str]) -> Option<&'c str> {
        self.find(|word| choices.iter().copied().find(|&choice| choice == word))
    }

    pub fn has(&self, modifier: &str) -> bool {
        self.one_of(&[modifier]).is_some()
    }

    /// Accepts modifiers that change nothing here.
    pub fn allow(&self, modifiers: &[&str]) {
        for modifier in modifiers {
            self.has(modifier);
        }
    }

    pub fn unknown_modifier(&self) -> Option<&'a str> {
        self.modifiers.iter().find(|(_, is_known)| !is_known.get()).map(|(word, _)| *word)
    }
}

fn first_known<'a: 'm, 'm, T>(
    modifiers: impl Iterator<Item = &'m (&'a str, Cell<bool>)>,
    named: impl Fn(&'a str) -> Option<T>,
) -> Option<T> {
    for (word, is_known) in modifiers {
        if let Some(meaning) = named(word) {
            is_known.set(true);
            return Some(meaning);
        }
    }
    None
}
