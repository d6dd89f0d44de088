//! Reads the PTX that LLVM writes. It trusts ptxas to have checked it.

use super::memory::{GARBAGE, Memory, Space};
use super::numbers::Type;
use super::program::{FUNCTIONS, Function, Instruction, Operand, Program, preset};
use std::collections::HashMap;

const LAUNCH_SHARED_BYTES: usize = 1024;
/// These end with their line, and mean nothing to a run.
const LINE_DIRECTIVES: [&str; 6] = [".version", ".target", ".address_size", ".file", ".loc", ".pragma"];

fn tokens(ptx: &str) -> Vec<&str> {
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || "_$%.".contains(c);
    let lines = ptx.lines().map(|line| line.split("//").next().unwrap_or_default().trim());
    let code = lines.take_while(|line| !line.starts_with(".section"));
    let mut tokens = Vec::new();
    for mut rest in
        code.filter(|line| !LINE_DIRECTIVES.contains(&line.split_whitespace().next().unwrap_or("")))
    {
        while !rest.is_empty() {
            let (token, after) = rest.split_at(rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()).max(1));
            tokens.push(token);
            rest = after.trim_start();
        }
    }
    tokens
}

fn number(token: &str) -> Option<u64> {
    match ["0x", "0f", "0F", "0d", "0D"].iter().find_map(|prefix| token.strip_prefix(prefix)) {
        Some(digits) => u64::from_str_radix(digits.trim_end_matches('U'), 16).ok(),
        None => token.parse().ok(),
    }
}

struct Declaration<'t> {
    name: &'t str,
    space: Option<Space>,
    alignment: usize,
    element_bytes: usize,
    size: usize,
}

struct Parser<'t, 'm> {
    tokens: std::iter::Peekable<std::vec::IntoIter<&'t str>>,
    memory: &'m mut Memory,
    program: Program,
    function: Function,
    /// The innermost is last. Each has the bytes of parameters that are in use.
    scopes: Vec<(HashMap<String, Operand>, usize)>,
    labels: HashMap<&'t str, usize>,
    /// A call's prototype is an empty one.
    label_tables: HashMap<&'t str, Vec<Operand>>,
}

pub fn parse(ptx: &str, memory: &mut Memory) -> Program {
    let mut parser = Parser {
        tokens: tokens(ptx).into_iter().peekable(),
        memory,
        program: Program::default(),
        function: Function::default(),
        scopes: Vec::new(),
        labels: HashMap::new(),
        label_tables: HashMap::new(),
    };
    while parser.tokens.peek().is_some() {
        let _linkage = parser.eat(".visible") || parser.eat(".extern") || parser.eat(".weak");
        if parser.eat(".entry") || parser.eat(".func") { parser.function() } else { parser.variable() }
    }
    parser.program
}

impl<'t> Parser<'t, '_> {
    fn next(&mut self) -> &'t str {
        self.tokens.next().expect("the PTX is cut short")
    }

    fn eat(&mut self, token: &str) -> bool {
        self.tokens.next_if_eq(&token).is_some()
    }

    /// Items with commas between them, up to and with `end`.
    fn list<T>(&mut self, end: &str, mut item: impl FnMut(&mut Self) -> T) -> Vec<T> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(item(self));
            self.eat(",");
        }
        items
    }

    fn count(&mut self) -> usize {
        self.next().parse().expect("a count")
    }

    fn declaration(&mut self) -> Declaration<'t> {
        let (mut space, mut alignment, mut element_bytes, mut is_pointer) = (None, 1, 1, false);
        while let Some(word) = self.tokens.next_if(|token| token.starts_with('.')) {
            is_pointer |= word == ".ptr";
            if word == ".align" {
                alignment = [self.count(), 1][usize::from(is_pointer)];
            }
            space = space.or(Space::named(&word[1..]));
            element_bytes = Type::named(&word[1..]).map_or(element_bytes, Type::bytes);
        }
        let name = self.next();
        let length = if self.eat("[") { self.list("]", Self::count).pop() } else { Some(1) };
        let size = length.map_or(LAUNCH_SHARED_BYTES, |length| length * element_bytes);
        Declaration { name, space, alignment: alignment.max(element_bytes), element_bytes, size }
    }

    fn variable(&mut self) {
        let Declaration { name, space, alignment, element_bytes, size } = self.declaration();
        let space = space.unwrap_or_else(|| panic!("`{name}` is in no space"));
        let address = *self.program.addresses.entry(name.to_owned()).or_insert_with(|| {
            self.memory.allocate(
                space,
                alignment,
                vec![if space == Space::Shared { GARBAGE } else { 0 }; size],
            )
        });
        if self.eat("=") {
            let values = if self.eat("{") { self.list("}", Self::operand) } else { vec![self.operand()] };
            let bytes =
                values.iter().flat_map(|value| value.addend.to_le_bytes().into_iter().take(element_bytes));
            let bytes: Vec<_> = bytes.collect();
            self.memory.bytes(address, bytes.len()).unwrap().copy_from_slice(&bytes);
        }
        assert!(self.eat(";"), "`{name}` is followed by {}", self.next());
    }

    fn scope(&mut self) -> &mut (HashMap<String, Operand>, usize) {
        self.scopes.last_mut().expect("it is in a function")
    }

    /// Declares a parameter or a local variable.
    fn slot(&mut self) -> Operand {
        let Declaration { name, space, alignment, size, .. } = self.declaration();
        let (register, used) = if space == Some(Space::Local) {
            self.function.local_alignment = self.function.local_alignment.max(alignment);
            (preset::LOCALS, &mut self.function.local_bytes)
        } else {
            (preset::PARAMETERS, &mut self.scope().1)
        };
        let start = used.next_multiple_of(alignment);
        *used = start + size;
        self.function.parameter_bytes = self.scope().1.max(self.function.parameter_bytes);
        let operand = Operand { register, addend: start as u64, size };
        self.scope().0.insert(name.to_owned(), operand);
        operand
    }

    fn registers(&mut self) {
        let name = self.next();
        let names = match self.eat("<") {
            true => (0..self.list(">", Self::count)[0]).map(|index| format!("{name}{index}")).collect(),
            false => vec![name.to_owned()],
        };
        for name in names {
            let register = self.function.register_count;
            self.function.register_count += 1;
            self.scope().0.insert(name, Operand { register, ..Operand::default() });
        }
    }

    fn function(&mut self) {
        self.function = Function { register_count: preset::COUNT, local_alignment: 1, ..Function::default() };
        let named = [("_", preset::SINK)];
        self.scopes = vec![(
            named.map(|(name, register)| (name.into(), Operand { register, ..Operand::default() })).into(),
            0,
        )];
        self.labels.clear();
        if self.eat("(") {
            self.function.result = self.list(")", Self::slot).pop();
        }
        self.function.name = self.next().to_owned();
        if self.eat("(") {
            self.function.parameters = self.list(")", Self::slot);
        }
        let functions = &mut self.program.functions;
        let address = *self.program.addresses.entry(self.function.name.clone()).or_insert_with(|| {
            functions.push(Function { name: self.function.name.clone(), ..Function::default() });
            FUNCTIONS + functions.len() as u64 - 1
        });
        if self.tokens.find(|&token| token == "{" || token == ";") == Some("{") {
            self.block();
            self.program.functions[(address - FUNCTIONS) as usize] = std::mem::take(&mut self.function);
        }
        self.scopes.clear();
    }

    fn block(&mut self) {
        let used = self.scope().1;
        self.scopes.push((HashMap::new(), used));
        while !self.eat("}") {
            if self.eat("{") {
                self.block();
            } else if self.eat(".reg") {
                self.next();
                self.list(";", Self::registers);
            } else if self.tokens.peek().is_some_and(|token| token.starts_with('.')) {
                self.list(";", Self::slot);
            } else {
                self.statement();
            }
        }
        self.scopes.pop();
    }

    fn label(&mut self, name: &'t str) -> usize {
        *self.labels.entry(name).or_insert_with(|| {
            self.function.labels.push(usize::MAX);
            self.function.labels.len() - 1
        })
    }

    fn target(&mut self) -> Operand {
        let name = self.next();
        Operand { addend: self.label(name) as u64, ..Operand::default() }
    }

    fn statement(&mut self) {
        let guard = self.eat("@").then(|| {
            let wanted = !self.eat("!");
            (self.operand().register, wanted)
        });
        let word = self.next();
        if self.eat(":") {
            if self.eat(".callprototype") {
                self.list(";", Self::next);
                self.label_tables.insert(word, Vec::new());
            } else if self.eat(".branchtargets") {
                let targets = self.list(";", Self::target);
                self.label_tables.insert(word, targets);
            } else {
                let label = self.label(word);
                self.function.labels[label] = self.function.code.len();
            }
            return;
        }
        let mut groups = Vec::new();
        if word.starts_with("call") && self.tokens.peek() != Some(&"(") {
            // It has no result.
            groups.push(Vec::new());
        }
        groups.extend(self.list(";", |parser| {
            if word.starts_with("bra") { vec![parser.target()] } else { parser.group() }
        }));
        self.function.code.push(Instruction::new(word, guard, groups));
    }

    fn group(&mut self) -> Vec<Operand> {
        if let Some(table) = self.tokens.next_if(|token| self.label_tables.contains_key(token)) {
            return self.label_tables[table].clone();
        }
        let bracket = [("{", "}"), ("(", ")"), ("[", "]")].into_iter().find(|(open, _)| self.eat(open));
        match bracket {
            Some((_, close)) => self.list(close, Self::operand),
            None => {
                [Some(self.operand()), self.eat("|").then(|| self.operand())].into_iter().flatten().collect()
            }
        }
    }

    fn operand(&mut self) -> Operand {
        if let Some(read) = self.tokens.peek().and_then(|name| super::special::named(name)) {
            let result = Operand { register: self.function.register_count, ..Operand::default() };
            self.function.register_count += 1;
            let (opcode, action) = (self.next().to_owned(), super::program::Action::ReadSpecial(read));
            self.function.code.push(Instruction {
                opcode,
                guard: None,
                action,
                results: vec![result],
                operands: Vec::new(),
            });
            return result;
        }
        let constant = |addend| Operand { addend, ..Operand::default() };
        let mut operand = match self.next() {
            "-" => constant(self.operand().addend.wrapping_neg()),
            "generic" if self.eat("(") => {
                let name = self.list(")", Self::next)[0];
                constant(self.program.addresses[name])
            }
            token => match number(token) {
                // One byte of an address.
                Some(mask) if self.eat("(") => {
                    constant((self.list(")", Self::operand)[0].addend & mask) >> mask.trailing_zeros())
                }
                Some(value) => constant(value),
                None => {
                    self.scopes.iter().rev().find_map(|(names, _)| names.get(token).copied()).unwrap_or_else(
                        || {
                            let address = *self
                                .program
                                .addresses
                                .get(token)
                                .unwrap_or_else(|| panic!("`{token}` is unknown"));
                            constant(
                                self.memory.space_of(address).map_or(address, |space| space.convert(address)),
                            )
                        },
                    )
                }
            },
        };
        if self.eat("+") {
            operand.addend = operand.addend.wrapping_add(self.operand().addend);
        }
        operand
    }
}
