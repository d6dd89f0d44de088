//! Reads the PTX that LLVM writes, and what is common in inline assembly. It trusts ptxas to have checked it.

use super::decode;
use super::memory::{Memory, Space};
use super::numbers::Type;
use super::program::{Action, FUNCTIONS, Function, Instruction, Layout, Operand, Program, preset};
use super::special::{self, SpecialRegister};
use super::tokens::{Tokens, number};
use std::collections::{HashMap, HashSet};

const LINKAGES: [&str; 4] = [".visible", ".extern", ".weak", ".common"];
/// Each is followed by a number, which means nothing to a run.
const TUNING_DIRECTIVES: [&str; 3] = [".minnctapersm", ".maxnreg", ".maxclusterrank"];
const WIDE_REGISTER_BYTES: usize = 16;
/// The place of a label that has only been named so far.
const UNDEFINED: usize = usize::MAX;

struct Declaration<'t> {
    name: &'t str,
    space: Space,
    alignment: usize,
    element_bytes: usize,
    /// `None` for an array without a length.
    size: Option<usize>,
}

#[derive(Default)]
struct Scope {
    names: HashMap<String, Operand>,
    /// Those of this scope and the ones around it.
    call_parameters: Layout,
}

struct Parser<'t, 'm> {
    tokens: Tokens<'t>,
    memory: &'m mut Memory,
    program: Program,
    /// The names of the shared memory whose size is given at launch.
    dynamic_shared: HashSet<&'t str>,
    function: Function,
    /// The innermost is last.
    scopes: Vec<Scope>,
    labels: HashMap<&'t str, usize>,
    /// A call's prototype is an empty one.
    label_tables: HashMap<&'t str, Vec<Operand>>,
}

pub fn parse(ptx: &str, memory: &mut Memory) -> Program {
    let mut parser = Parser {
        tokens: Tokens::new(ptx),
        memory,
        program: Program::default(),
        dynamic_shared: HashSet::new(),
        function: Function::default(),
        scopes: Vec::new(),
        labels: HashMap::new(),
        label_tables: HashMap::new(),
    };
    while parser.tokens.peek().is_some() {
        parser.directive();
    }
    parser.program
}

impl<'t> Parser<'t, '_> {
    fn eat(&mut self, token: &str) -> bool {
        self.tokens.eat(token)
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

    fn directive(&mut self) {
        self.tokens.next_if(|token| LINKAGES.contains(&token));
        if self.eat(".target") {
            let version = self.tokens.next().trim_matches(|letter: char| !letter.is_ascii_digit());
            self.program.has_independent_threads = version.parse::<u32>().expect("a GPU's number") >= 70;
            while self.eat(",") {
                self.tokens.next();
            }
        } else if self.eat(".alias") {
            let names = self.list(";", |parser| parser.tokens.next());
            self.program.addresses.insert(names[0].to_owned(), self.program.addresses[names[1]]);
        } else if let Some(kind) = self.tokens.next_if(|token| token == ".entry" || token == ".func") {
            self.function(kind == ".entry");
        } else {
            let declaration = self.declaration();
            self.variable(declaration);
        }
    }

    fn declaration(&mut self) -> Declaration<'t> {
        let (mut space, mut alignment, mut element_bytes, mut is_pointer) = (None, 1, 1, false);
        while let Some(word) = self.tokens.next_if(|token| token.starts_with('.')) {
            match &word[1..] {
                "extern" => {}
                "attribute" => ["(", ".managed", ")"].into_iter().for_each(|token| self.tokens.expect(token)),
                "ptr" => is_pointer = true,
                // After `.ptr`, a space and an alignment are those of what it points to.
                "align" if is_pointer => _ = self.tokens.count(),
                "align" => alignment = self.tokens.count(),
                "b128" => element_bytes = 16,
                name => match (Space::named(name), Type::named(name)) {
                    (Some(named), _) => space = space.or(Some(named)),
                    (_, Some(ty)) => element_bytes = ty.bytes(),
                    _ => panic!("line {}: `{word}` is not emulated", self.tokens.line),
                },
            }
        }
        let name = self.tokens.next();
        let space = space.unwrap_or_else(|| panic!("line {}: `{name}` is in no space", self.tokens.line));
        let mut size = Some(element_bytes);
        while self.eat("[") {
            let length = self.list("]", |parser| parser.tokens.count()).pop();
            size = size.zip(length).map(|(size, length)| size * length);
        }
        Declaration { name, space, alignment: alignment.max(element_bytes), element_bytes, size }
    }

    /// Declares a variable in global, constant or shared memory.
    fn variable(&mut self, Declaration { name, space, alignment, element_bytes, size }: Declaration<'t>) {
        let Some(size) = size else {
            assert!(space == Space::Shared, "`{name}` has no size");
            self.program.dynamic_shared_alignment = self.program.dynamic_shared_alignment.max(alignment);
            self.dynamic_shared.insert(name);
            return self.tokens.expect(";");
        };
        let address = match self.program.addresses.get(name) {
            Some(&declared) if self.scopes.is_empty() => declared,
            _ => self.memory.allocate(space, alignment, vec![0; size]),
        };
        if let Some(scope) = self.scopes.last_mut() {
            scope.names.insert(name.to_owned(), Operand::constant(space.convert(address)));
        } else {
            self.program.addresses.insert(name.to_owned(), address);
        }
        if space == Space::Shared {
            self.program.shared_variables.push(address);
        } else if space == Space::Constant {
            self.memory.protect(address);
        }
        if self.eat("=") {
            let values = if self.eat("{") { self.list("}", Self::operand) } else { vec![self.operand()] };
            let bytes =
                values.iter().flat_map(|value| value.addend.to_le_bytes().into_iter().take(element_bytes));
            let bytes: Vec<_> = bytes.collect();
            self.memory.bytes(address, bytes.len()).unwrap().copy_from_slice(&bytes);
        }
        self.tokens.expect(";");
    }

    fn scope(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("it is in a function")
    }

    fn parameter(&mut self) -> Operand {
        let declaration = self.declaration();
        self.slot(declaration, self.function.is_kernel)
    }

    /// Declares a parameter or a local variable.
    fn slot(
        &mut self,
        Declaration { name, space, alignment, size, .. }: Declaration,
        is_argument: bool,
    ) -> Operand {
        let size = size.unwrap_or_else(|| panic!("`{name}` has no size"));
        let (register, layout) = match space {
            _ if is_argument => (preset::ARGUMENTS, &mut self.function.arguments),
            Space::Local => (preset::LOCALS, &mut self.function.locals),
            _ => (preset::PARAMETERS, &mut self.scope().call_parameters),
        };
        let operand = Operand { register, addend: layout.append(size, alignment) as u64, size };
        let in_use = self.scope().call_parameters;
        self.function.call_parameters.cover(in_use);
        self.scope().names.insert(name.to_owned(), operand);
        operand
    }

    fn new_register(&mut self, is_wide: bool) -> Operand {
        let register = self.function.register_count;
        self.function.register_count += 1 + usize::from(is_wide);
        Operand { register, addend: 0, size: if is_wide { WIDE_REGISTER_BYTES } else { 0 } }
    }

    fn registers(&mut self, is_wide: bool) {
        let name = self.tokens.next();
        let mut names = vec![name.to_owned()];
        if self.eat("<") {
            names = (0..self.tokens.count()).map(|index| format!("{name}{index}")).collect();
            self.tokens.expect(">");
        }
        for name in names {
            let register = self.new_register(is_wide);
            self.scope().names.insert(name, register);
        }
    }

    fn function(&mut self, is_kernel: bool) {
        self.function = Function { is_kernel, register_count: preset::COUNT, ..Function::default() };
        self.scopes = vec![Scope::default()];
        self.scope().names.insert("_".into(), Operand::register(preset::SINK));
        self.labels.clear();
        if self.eat("(") {
            self.function.result = self.list(")", Self::parameter).pop();
        }
        self.function.name = self.tokens.next().to_owned();
        if self.eat("(") {
            self.function.parameters = self.list(")", Self::parameter);
        }
        let functions = &mut self.program.functions;
        let address = *self.program.addresses.entry(self.function.name.clone()).or_insert_with(|| {
            functions.push(Function { name: self.function.name.clone(), ..Function::default() });
            FUNCTIONS + functions.len() as u64 - 1
        });
        while let Some(directive) = self.tokens.next_if(|token| token.starts_with('.')) {
            match directive {
                ".maxntid" => self.function.maxntid = Some(self.extents()),
                ".reqntid" => self.function.reqntid = Some(self.extents()),
                ".noreturn" => {}
                _ if TUNING_DIRECTIVES.contains(&directive) => _ = self.tokens.count(),
                _ => panic!("line {}: `{directive}` is not emulated", self.tokens.line),
            }
        }
        if !self.eat(";") {
            self.tokens.expect("{");
            self.block();
            self.program.functions[(address - FUNCTIONS) as usize] = std::mem::take(&mut self.function);
        }
        self.scopes.clear();
    }

    fn extents(&mut self) -> [u32; 3] {
        std::array::from_fn(|axis| if axis == 0 || self.eat(",") { self.tokens.count() as u32 } else { 1 })
    }

    fn block(&mut self) {
        let call_parameters = self.scope().call_parameters;
        self.scopes.push(Scope { names: HashMap::new(), call_parameters });
        let first_label = self.function.labels.len();
        while !self.eat("}") {
            if self.eat("{") {
                self.block();
            } else if self.eat(".reg") {
                let is_wide = self.tokens.next() == ".b128";
                self.list(";", |parser| parser.registers(is_wide));
            } else if self.tokens.peek().is_some_and(|token| token.starts_with('.')) {
                let declaration = self.declaration();
                if matches!(declaration.space, Space::Local | Space::Parameter) {
                    self.slot(declaration, false);
                    self.tokens.expect(";");
                } else {
                    self.variable(declaration);
                }
            } else {
                self.statement();
            }
        }
        self.scopes.pop();
        // Inline assembly may define the same label again, in other braces.
        let places = &self.function.labels;
        if places.len() > first_label {
            self.labels.retain(|_, &mut label| label < first_label || places[label] == UNDEFINED);
        }
    }

    fn label(&mut self, name: &'t str) -> usize {
        *self.labels.entry(name).or_insert_with(|| {
            self.function.labels.push(UNDEFINED);
            self.function.labels.len() - 1
        })
    }

    fn target(&mut self) -> Operand {
        let name = self.tokens.next();
        Operand::constant(self.label(name) as u64)
    }

    fn statement(&mut self) {
        let guard = self.eat("@").then(|| self.operand());
        let (word, line) = (self.tokens.next(), self.tokens.line);
        if self.eat(":") {
            return self.labelled(word);
        }
        let mut groups = Vec::new();
        if word.starts_with("call") && self.tokens.peek() != Some("(") {
            // It has no result.
            groups.push(Vec::new());
        }
        let is_branch = word.starts_with("bra");
        groups
            .extend(self.list(";", |parser| if is_branch { vec![parser.target()] } else { parser.group() }));
        self.function.code.push(decode::instruction(word, line, guard, groups));
    }

    fn labelled(&mut self, name: &'t str) {
        if self.eat(".callprototype") {
            self.list(";", |parser| parser.tokens.next());
            self.label_tables.insert(name, Vec::new());
        } else if self.eat(".branchtargets") {
            let targets = self.list(";", Self::target);
            self.label_tables.insert(name, targets);
        } else {
            let label = self.label(name);
            self.function.labels[label] = self.function.code.len();
        }
    }

    fn group(&mut self) -> Vec<Operand> {
        if let Some(table) = self.tokens.next_if(|token| self.label_tables.contains_key(token)) {
            return self.label_tables[table].clone();
        }
        let bracket = [("{", "}"), ("(", ")"), ("[", "]")].into_iter().find(|(open, _)| self.eat(open));
        if let Some((_, close)) = bracket {
            return self.list(close, Self::operand);
        }
        let first = self.operand();
        if self.eat("|") {
            vec![first, self.operand()]
        } else if first.register >= preset::COUNT && first.size == WIDE_REGISTER_BYTES {
            vec![first, Operand::register(first.register + 1)]
        } else {
            vec![first]
        }
    }

    fn operand(&mut self) -> Operand {
        let mut operand = match self.tokens.next() {
            "-" => Operand::constant(self.operand().addend.wrapping_neg()),
            "!" => Operand { addend: 1, ..self.operand() },
            "generic" if self.eat("(") => {
                let name = self.list(")", |parser| parser.tokens.next())[0];
                Operand::constant(self.program.addresses[name])
            }
            token => match number(token) {
                // One byte of an address.
                Some(mask) if self.eat("(") => Operand::constant(
                    (self.list(")", Self::operand)[0].addend & mask) >> mask.trailing_zeros(),
                ),
                Some(value) => Operand::constant(value),
                None => self.named(token),
            },
        };
        if self.eat("+") {
            operand.addend = operand.addend.wrapping_add(self.operand().addend);
        }
        operand
    }

    fn named(&mut self, name: &str) -> Operand {
        if let Some(&operand) = self.scopes.iter().rev().find_map(|scope| scope.names.get(name)) {
            return operand;
        }
        if let Some(&address) = self.program.addresses.get(name) {
            return Operand::constant(
                self.memory.space_of(address).map_or(address, |space| space.convert(address)),
            );
        }
        let read: Option<SpecialRegister> = if self.dynamic_shared.contains(name) {
            Some(Box::new(|position, _| position.dynamic_shared))
        } else {
            special::named(name)
        };
        assert!(!self.scopes.is_empty(), "line {}: `{name}` cannot be an initial value", self.tokens.line);
        // An instruction of its own reads the value into a new register.
        let result = self.new_register(false);
        self.function.code.push(Instruction {
            opcode: name.to_owned(),
            line: self.tokens.line,
            guard: None,
            action: read.map_or_else(|| Action::Fail("the name is unknown".into()), Action::ReadSpecial),
            results: vec![result],
            operands: Vec::new(),
            may_race: false,
        });
        result
    }
}
