//! Makes random programs. Every definition leaves its own mark on the result, so equal results mean
//! that equal definitions won.

use fastrand::Rng;
use std::fmt::Write;

pub const FUNCTIONS: usize = 7;
pub const STATICS: usize = 3;
pub const ARCHIVES: usize = 2;

pub struct Module {
    /// `KERNEL`, `GLOBAL`, `SHARED`, `PRIVATE` and `ALLOCA` stand for what each target spells its own way.
    pub ir: String,
    pub archive: Option<usize>,
    pub is_machine_code: bool,
}

pub struct Program {
    pub modules: Vec<Module>,
    pub kernels: Vec<String>,
}

/// A symbol's linkage in each module that defines it. At most one definition is strong.
fn linkages(random: &mut Rng, modules: usize) -> Vec<Option<&'static str>> {
    let elsewhere = [None, None, Some("weak"), Some("linkonce"), Some("internal")];
    let mut linkages: Vec<_> = (0..modules).map(|_| elsewhere[random.usize(..elsewhere.len())]).collect();
    linkages[random.usize(..modules)] = Some(if random.bool() { "" } else { "weak" });
    linkages
}

/// The names of the functions and statics.
pub fn symbols() -> Vec<String> {
    let functions = (0..FUNCTIONS).map(|number| format!("f{number}"));
    functions.chain((0..STATICS).map(|number| format!("s{number}"))).collect()
}

pub fn generate(random: &mut Rng, has_machine_code: bool) -> Program {
    let count = random.usize(2..6);
    let functions: Vec<_> = (0..FUNCTIONS).map(|_| linkages(random, count)).collect();
    let statics: Vec<_> = (0..STATICS).map(|_| linkages(random, count)).collect();
    let surely_machine_code = random.usize(..count);
    // Each of these can be a reason to refuse a link, so many programs go without it.
    let (uses_pointers, uses_shared) = (random.bool(), random.bool());

    let mut program = Program { modules: Vec::new(), kernels: Vec::new() };
    for module in 0..count {
        let archive = if module > 0 && random.bool() { Some(random.usize(..ARCHIVES)) } else { None };
        let is_machine_code = has_machine_code && (module == surely_machine_code || random.u8(..4) == 0);
        let mut ir = "@tile = internal SHARED global [64 x i32] undef\n".to_owned();
        // The order of an object's undefined symbols decides which members are fetched. This makes it the
        // same on both targets.
        for (name, linkages) in symbols().iter().zip(functions.iter().chain(&statics)) {
            if is_machine_code && linkages[module].is_none() {
                ir += &format!("module asm \".globl {name}\"\n");
            }
        }
        for (number, linkages) in statics.iter().enumerate() {
            ir += &match linkages[module] {
                Some(linkage) => format!("@s{number} = {linkage} GLOBAL global i32 {}\n", random.u16(..)),
                None => format!("@s{number} = external GLOBAL global i32\n"),
            };
        }
        for (number, linkages) in functions.iter().enumerate() {
            let Some(linkage) = linkages[module] else {
                ir += &format!("declare i32 @f{number}(i32, ptr)\n");
                continue;
            };
            // llc can lay out only the LDS of a module's own kernels.
            let mut body = Body::new(random, number + 1, uses_pointers, uses_shared && !is_machine_code);
            let code = body.function();
            ir += &body.tables;
            ir += &match random.u8(..4) {
                0 => format!(
                    "@f{number} = {linkage} alias i32 (i32, ptr), ptr @body{number}\n\
                     define internal i32 @body{number}{code}"
                ),
                _ => format!("define {linkage} i32 @f{number}{code}"),
            };
        }
        for number in 0..if archive.is_some() { 0 } else { random.usize(1..3) } {
            let name = format!("k{module}_{number}");
            ir += &format!("define KERNEL void @{name}{}", Body::new(random, 0, false, uses_shared).kernel());
            program.kernels.push(name);
        }
        program.modules.push(Module { ir, archive, is_machine_code });
    }
    // Dead code must not keep members from being loaded as lld loads them.
    let mut all = String::new();
    for name in symbols() {
        let pointer = if name.starts_with('f') { "ptr" } else { "ptr GLOBAL" };
        writeln!(all, "@_ZN3all2{name}E = GLOBAL global {pointer} @{name}").unwrap();
    }
    program.modules[0].ir += &all;
    program
}

/// The code of one function. It calls only later ones, so that all end.
struct Body<'a> {
    random: &'a mut Rng,
    first_callee: usize,
    uses_pointers: bool,
    uses_shared: bool,
    code: String,
    /// The number of the last value, which depends on all that came before.
    last: usize,
    /// What gives values that must outlive the calls in between. They are mixed in at the end.
    kept: Vec<String>,
    /// The tables of functions that the code calls through.
    tables: String,
}

impl<'a> Body<'a> {
    fn new(random: &'a mut Rng, first_callee: usize, uses_pointers: bool, uses_shared: bool) -> Self {
        let (code, tables, kept) = (String::new(), String::new(), Vec::new());
        Self { random, first_callee, uses_pointers, uses_shared, code, last: 0, kept, tables }
    }

    fn function(&mut self) -> String {
        self.code = format!("(i32 %x, ptr %p) {{\n%v0 = xor i32 %x, {}\n", self.random.u16(..));
        for _ in 0..self.random.usize(1..5) {
            let can_call = self.first_callee < FUNCTIONS;
            match self.random.u8(..8) {
                0 | 1 if can_call => self.call(FUNCTIONS),
                2 if can_call && self.uses_pointers => self.call_through_table(),
                3 => self.fill_registers(),
                4 => self.use_stack(),
                5 if self.uses_shared => self.use_shared(),
                6 => self.copy(),
                _ => self.use_static(),
            }
        }
        self.mix_kept();
        format!("{}ret i32 %v{}\n}}\n", self.code, self.last)
    }

    fn kernel(&mut self) -> String {
        self.code = "(ptr %p) {\n%v0 = load i32, ptr %p\n".into();
        if self.uses_shared && self.random.bool() {
            self.use_shared();
        }
        self.call(3);
        self.mix_kept();
        format!("{}store i32 %v{}, ptr %p\nret void\n}}\n", self.code, self.last)
    }

    /// Makes the next value from the last one and the result of an instruction.
    fn mix(&mut self, instruction: &str) {
        let (last, next) = (self.last, self.last + 1);
        self.code += &format!(
            "%t{next} = {instruction}\n%m{next} = mul i32 %v{last}, 31\n%v{next} = add i32 %m{next}, %t{next}\n"
        );
        self.last = next;
    }

    fn mix_kept(&mut self) {
        for instruction in std::mem::take(&mut self.kept) {
            self.mix(&instruction);
        }
    }

    /// A prefix for the names of one step's own values.
    fn fresh(&self) -> String {
        format!("%step{}.", self.code.len())
    }

    fn call(&mut self, end: usize) {
        let callee = self.random.usize(self.first_callee..end);
        self.mix(&format!("call i32 @f{callee}(i32 %v{}, ptr %p)", self.last));
    }

    fn call_through_table(&mut self) {
        let (own, last) = (self.fresh(), self.last);
        let table = format!("@table{}_{last}", self.first_callee);
        let [one, other] = [(); 2].map(|()| self.random.usize(self.first_callee..FUNCTIONS));
        self.tables += &format!("{table} = internal GLOBAL global [2 x ptr] [ptr @f{one}, ptr @f{other}]\n");
        self.code += &format!(
            "{own}index = and i32 %v{last}, 1\n{own}at = getelementptr ptr, ptr GLOBAL {table}, i32 {own}index\n\
             {own}callee = load volatile ptr, ptr GLOBAL {own}at\n"
        );
        self.mix(&format!("call i32 {own}callee(i32 %v{last}, ptr %p)"));
    }

    /// The loads are volatile, so all of their values are alive at the store.
    fn fill_registers(&mut self) {
        let own = self.fresh();
        for word in 0..self.random.usize(10..110) {
            self.code += &format!(
                "{own}at{word} = getelementptr i32, ptr %p, i32 {word}\n\
                 {own}word{word} = load volatile i32, ptr {own}at{word}\n"
            );
            self.kept.push(format!("xor i32 {own}word{word}, {own}end"));
        }
        self.code +=
            &format!("store volatile i32 %v{}, ptr %p\n{own}end = load volatile i32, ptr %p\n", self.last);
    }

    fn use_stack(&mut self) {
        let (own, last, words) = (self.fresh(), self.last, 1 << self.random.u8(2..11));
        self.code += &format!(
            "{own}frame = alloca [{words} x i32] ALLOCA\n{own}index = or i32 %v{last}, -2\n\
             {own}end = getelementptr i32, ptr PRIVATE {own}frame, i32 {words}\n\
             {own}at = getelementptr i32, ptr PRIVATE {own}end, i32 {own}index\n"
        );
        for slot in ["frame", "at"] {
            self.code += &format!("store volatile i32 %v{last}, ptr PRIVATE {own}{slot}\n");
            self.kept.push(format!("load volatile i32, ptr PRIVATE {own}{slot}"));
        }
    }

    /// Few slots are used, so two modules' tiles that overlap are likely to show.
    fn use_shared(&mut self) {
        let (own, last) = (self.fresh(), self.last);
        self.code += &format!(
            "{own}index = and i32 %v{last}, 32\n{own}at = getelementptr i32, ptr SHARED @tile, i32 {own}index\n\
             store volatile i32 %v{last}, ptr SHARED {own}at\n"
        );
        self.kept.push(format!("load volatile i32, ptr SHARED {own}at"));
    }

    fn use_static(&mut self) {
        let (number, last) = (self.random.usize(..STATICS), self.last);
        self.mix(&format!("load i32, ptr GLOBAL @s{number}"));
        self.code += &format!("store i32 %v{last}, ptr GLOBAL @s{number}\n");
    }

    fn copy(&mut self) {
        let (own, align, length) = (self.fresh(), 1 << self.random.u8(..5), self.random.usize(..600));
        for end in ["to", "from"] {
            self.code +=
                &format!("{own}{end} = getelementptr i8, ptr %p, i64 {}\n", self.random.usize(..20) * align);
        }
        self.code += &format!(
            "call void @llvm.memmove.p0.p0.i64(ptr align {align} {own}to, ptr align {align} {own}from, i64 {length}, i1 false)\n"
        );
        self.mix(&format!("load i32, ptr {own}to, align 1"));
    }
}
