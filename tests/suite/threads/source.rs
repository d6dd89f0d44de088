//! Writes programs as Rust. Each item gets a module of its own, so that codegen units part them.

use super::model::{SECOND_WAVE, TILE_STRIDE, TOTAL, TRACE};
use super::program::{
    AtomicOperation, CRATES, Communication, Condition, Guard, KERNEL_CRATE, Pattern, Program, Spelling,
    Statement, Storage,
};

const HEADER: &str = "#![no_std]
#![feature(abi_gpu_kernel, asm_experimental_arch)]
use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::*};
use gpu::{Thread, mix};
unsafe extern \"C\" { static mut __dynamic_shared: [u64; 0]; }
";

/// Keeps rustc's optimiser from making a static a local of each thread, which it does only for NVPTX.
const USED: &str = "#[cfg_attr(target_arch = \"nvptx64\", used)]\n";

/// What rustc can compile for the target.
#[derive(Clone, Copy)]
pub struct Features {
    pub has_assembly: bool,
    pub has_constructors: bool,
}

/// The text of each of `CRATES`.
pub fn crates(programs: &[Program], features: Features) -> [String; 3] {
    let mut crates = CRATES.map(|name| format!("{HEADER}extern crate self as {name};\n"));
    for program in programs {
        let mut writer = Writer { program, features, crates: &mut crates, items: 0 };
        let (name, block, body) = (program.name(), program.block, writer.body(&program.body));
        let kernel = format!(
            "#[unsafe(no_mangle)]\npub unsafe extern \"gpu-kernel\" fn {name}(records: *mut u32) {{
let me = Thread::new(records, {block:?});\nlet mut v = *me.record;\n{body}*me.record = v;\n}}"
        );
        writer.item(KERNEL_CRATE, &kernel);
    }
    crates
}

struct Writer<'a> {
    program: &'a Program,
    features: Features,
    crates: &'a mut [String; 3],
    items: u32,
}

fn test(condition: Condition, value: &str) -> String {
    match condition {
        Condition::BelowLimit => "me.index < me.limit".into(),
        Condition::IndexBit(bit) => format!("me.index >> {bit} & 1 == 1"),
        Condition::ValueBit(bit) => format!("{value} >> {bit} & 1 == 1"),
        Condition::Rare => format!("{value} >> 26 == 7"),
    }
}

/// Only `middle` is run by all threads.
fn between_guards(guard: Guard, before: &str, middle: &str, after: &str) -> String {
    let test = test(guard.condition, "old");
    let (declaration, test) = match guard.spelling {
        Spelling::Bool => (format!("let inside = {test};"), "inside"),
        Spelling::Twice => (String::new(), test.as_str()),
        Spelling::Option => (format!("let inside = ({test}).then_some(v);"), "let Some(_) = inside"),
        Spelling::Result => {
            (format!("let inside = if {test} {{ Ok(v) }} else {{ Err(()) }};"), "inside.is_ok()")
        }
    };
    format!("{{ let old = v; {declaration}\nif {test} {{ {before} }}\n{middle}\nif {test} {{ {after} }} }}")
}

impl Writer<'_> {
    fn next_name(&self) -> String {
        format!("{}_{}", self.program.name(), self.items)
    }

    /// Returns the path of the new module.
    fn item(&mut self, home: usize, text: &str) -> String {
        let name = self.next_name();
        self.items += 1;
        self.crates[home] += &format!("\npub mod {name} {{\nuse crate::*;\n{text}\n}}\n");
        format!("{}::{name}", CRATES[home])
    }

    fn body(&mut self, body: &[Statement]) -> String {
        body.iter().map(|statement| self.statement(statement) + "\n").collect()
    }

    fn statement(&mut self, statement: &Statement) -> String {
        match statement {
            Statement::Barrier(route) => format!("gpu::{route}::barrier();"),
            Statement::Shuffle(route, bits) => {
                let bits = bits.map_or("v >> 27".into(), |bits| bits.to_string());
                format!("v = mix(v, gpu::{route}::shuffle(v, me.index ^ {bits}));")
            }
            Statement::Ballot(route, condition) => {
                format!("v = mix(v, gpu::{route}::ballot({}, me.index));", test(*condition, "v"))
            }
            Statement::BetweenGuards(guard, inner) => {
                let trace = format!("v = mix(v, 1); *me.record.add({TRACE}) = v;");
                between_guards(*guard, &trace, &self.statement(inner), &trace)
            }
            Statement::Communicate(communication) => self.communication(communication),
            Statement::AddToTotal => {
                format!("AtomicU32::from_ptr(me.first_record.add({TOTAL})).fetch_add(v, Relaxed);")
            }
            Statement::ReadConstructed { value, .. } if !self.features.has_constructors => {
                format!("v = mix(v, {value});")
            }
            Statement::ReadConstructed { home, value } => {
                let module = self.item(*home, "pub static mut VALUE: u32 = 1;");
                let constructor = format!(
                    "extern \"C\" fn construct() {{ unsafe {{ {module}::VALUE = {value} }} }}
#[used]\n#[unsafe(link_section = \".init_array\")]\nstatic CONSTRUCTOR: extern \"C\" fn() = construct;"
                );
                self.item(*home, &constructor);
                format!("v = mix(v, {module}::VALUE);")
            }
            Statement::Repeat(count, body) => {
                let count = count.map_or("me.choices & 3".into(), |count| count.to_string());
                format!("for _ in 0..{count} {{\n{}}}", self.body(body))
            }
            Statement::When(bit, body) => {
                format!("if me.choices >> {bit} & 1 == 1 {{\n{}}}", self.body(body))
            }
            Statement::Call { home, attribute, body } => {
                let body = self.body(body);
                let function =
                    format!("{attribute}\npub unsafe fn step(me: Thread, mut v: u32) -> u32 {{\n{body}v\n}}");
                format!("v = {}::step(me, v);", self.item(*home, &function))
            }
        }
    }

    /// Declares `count` integers for each block, and returns an expression for their address.
    fn declare(
        &mut self,
        &Communication { storage, home, .. }: &Communication,
        bits: u32,
        count: u32,
    ) -> String {
        match storage {
            Storage::Assembly { is_sized } if self.features.has_assembly => {
                let (name, bytes) = (self.next_name(), count * bits / 8);
                let (linkage, length) =
                    if is_sized { ("", bytes.to_string()) } else { (".extern", String::new()) };
                self.item(
                    home,
                    &format!(
                        "core::arch::global_asm!(\"{linkage} .shared .align 8 .b8 {name}[{length}];\");"
                    ),
                );
                let address = format!(
                    "#[inline]\npub unsafe fn address() -> *mut u{bits} {{
let address;\ncore::arch::asm!(\"cvta.shared.u64 {{}}, {name};\", out(reg64) address);\naddress\n}}"
                );
                self.item(home, &address) + "::address()"
            }
            Storage::LaunchSized | Storage::Assembly { .. } => "(&raw mut __dynamic_shared).cast()".into(),
            Storage::Shared => {
                let declaration = format!(
                    "{USED}#[unsafe(link_section = \".shared\")]
pub static mut MEMORY: MaybeUninit<[u{bits}; {count}]> = MaybeUninit::uninit();"
                );
                format!("(&raw mut {}::MEMORY).cast()", self.item(home, &declaration))
            }
            Storage::Global => {
                // Other crates can reach a dependency's static, so rustc leaves that alone.
                let attribute = if home == KERNEL_CRATE { USED } else { "" };
                let (atomic, length) = (format!("AtomicU{bits}"), count * self.program.blocks);
                let declaration = format!(
                    "{attribute}pub static MEMORY: [{atomic}; {length}] = [const {{ {atomic}::new(0) }}; {length}];"
                );
                let start = format!(
                    "(&raw const {}::MEMORY).cast::<u{bits}>().cast_mut()",
                    self.item(home, &declaration)
                );
                if self.program.blocks == 1 {
                    start
                } else {
                    format!("{start}.add({count} * me.block as usize)")
                }
            }
        }
    }

    fn communication(&mut self, communication: &Communication) -> String {
        let threads = self.program.threads();
        let (bits, count) = match communication.pattern {
            Pattern::Exchange(_) | Pattern::TreeSum => (32, threads),
            Pattern::Atomic { is_wide: true, .. } => (64, 1),
            Pattern::Handoff => (32, 2),
            _ => (32, 1),
        };
        let address = self.declare(communication, bits, count);
        let barrier = format!("gpu::{}::barrier();", communication.route);
        let code = pattern(communication.pattern, threads, &barrier);
        let end = if communication.ends_with_barrier { &barrier } else { "" };
        format!("{{ let p: *mut u{bits} = {address};\nlet t = me.index as usize;\n{code}\n{end} }}")
    }
}

/// The memory is at `p`, and the thread's index is `t`.
fn pattern(pattern: Pattern, threads: u32, barrier: &str) -> String {
    match pattern {
        Pattern::Exchange(guard) => {
            let (fill, partner) = match guard.condition {
                Condition::BelowLimit => ("", "me.limit as usize - 1 - t".into()),
                _ => ("*p.add(t) = me.index;\n", format!("(t + {TILE_STRIDE}) % {threads}")),
            };
            let read = format!("v = mix(v, *p.add({partner}));");
            fill.to_owned() + &between_guards(guard, "*p.add(t) = v;", barrier, &read)
        }
        Pattern::TreeSum => format!(
            "*p.add(t) = v;\nlet mut half = {};\nwhile half > 0 {{\n{barrier}
if t < half && t + half < {threads} {{ *p.add(t) = (*p.add(t)).wrapping_add(*p.add(t + half)); }}
half /= 2;\n}}\n{barrier}\nv = mix(v, *p);",
            threads.next_power_of_two() / 2
        ),
        Pattern::Flag(condition) => format!(
            "let flag = AtomicU32::from_ptr(p);\nflag.store(0, SeqCst);\n{barrier}
if {} {{ flag.store(1, SeqCst); }}\n{barrier}\nv = mix(v, flag.load(SeqCst));",
            test(condition, "v")
        ),
        Pattern::Broadcast { writer } => format!("if t == {writer} {{ *p = v; }}\n{barrier}\nv = mix(v, *p);"),
        Pattern::Atomic { operation, is_wide, ordering } => {
            let (atomic, term, result) = if is_wide {
                ("AtomicU64", "u64::from(v) << 8 | 1", "(*p ^ *p >> 32) as u32")
            } else {
                ("AtomicU32", "v | 1", "*p")
            };
            let update = match operation {
                AtomicOperation::Add => format!("fetch_add(term, {ordering})"),
                AtomicOperation::Max => format!("fetch_max(term, {ordering})"),
                AtomicOperation::Xor => format!("fetch_xor(term, {ordering})"),
                AtomicOperation::Multiply => {
                    format!("fetch_update({ordering}, Relaxed, |old| Some(old.wrapping_mul(term)))")
                }
            };
            format!(
                "if t == 0 {{ *p = 1; }}\n{barrier}\nlet term = {term};\n{atomic}::from_ptr(p).{update};
{barrier}\nv = mix(v, {result});"
            )
        }
        Pattern::Converge => format!(
            "let (changed, mut rest, mut rounds) = (AtomicU32::from_ptr(p), (v & 0xff).trailing_ones(), 0);
loop {{\nchanged.store(0, Relaxed);\n{barrier}
if rest > 0 {{ rest = rest.saturating_sub(2); changed.store(1, Relaxed); }}\n{barrier}
let again = changed.load(Relaxed) == 1;\n{barrier}\nif !again {{ break; }}\nrounds += 1;\n}}\nv = mix(v, rounds);"
        ),
        Pattern::Handoff => format!(
            "let ready = AtomicU32::from_ptr(p.add(1));\nready.store(0, Relaxed);\n{barrier}
if t == 0 {{ *p = v; ready.store(1, Release); }}
if t >= {SECOND_WAVE} {{ while ready.load(Acquire) == 0 {{}}\nv = mix(v, *p); }}"
        ),
    }
}
