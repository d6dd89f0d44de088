//! Random kernels without races. Each thread has one value, `v`, and every statement mixes something into it.

use fastrand::Rng;

/// Each crate may use those before it.
pub const CRATES: [&str; 3] = ["lower", "upper", "kernels"];
pub const KERNEL_CRATE: usize = CRATES.len() - 1;
const DEEPEST_NESTING: u32 = 2;

pub struct Program {
    pub seed: u64,
    pub blocks: u32,
    pub block: [u32; 3],
    pub body: Vec<Statement>,
}

pub enum Statement {
    Barrier(Route),
    /// Takes the value of the lane whose number differs in these bits, or of one that `v` picks.
    Shuffle(Route, Option<u32>),
    Ballot(Route, Condition),
    /// All threads run the statement, between two that only some run. rustc's jump threading copies it.
    BetweenGuards(Guard, Box<Statement>),
    Communicate(Communication),
    /// Adds to one word of the output, from all blocks.
    AddToTotal,
    /// Reads a static, which a constructor in that crate sets to `value`.
    ReadConstructed {
        home: usize,
        value: u32,
    },
    /// Runs this many times, or as often as the input says.
    Repeat(Option<u32>, Vec<Statement>),
    /// Runs in all threads or in none, by this bit of the input.
    When(u32, Vec<Statement>),
    Call {
        home: usize,
        attribute: &'static str,
        body: Vec<Statement>,
    },
}

/// The module of `fixtures/threads/gpu.rs` through which a barrier or a warp operation is reached.
pub type Route = &'static str;

#[derive(Clone, Copy)]
pub enum Condition {
    BelowLimit,
    IndexBit(u32),
    ValueBit(u32),
    /// Holds in about one thread of a block.
    Rare,
}

#[derive(Clone, Copy)]
pub struct Guard {
    pub condition: Condition,
    pub spelling: Spelling,
}

#[derive(Clone, Copy)]
pub enum Spelling {
    Bool,
    /// The comparison is written out twice.
    Twice,
    Option,
    Result,
}

/// Threads of one block pass values through memory that nothing else uses at the time.
pub struct Communication {
    pub pattern: Pattern,
    pub storage: Storage,
    /// The crate that declares the memory.
    pub home: usize,
    pub route: Route,
    /// A barrier at the end makes the memory safe to use again.
    pub ends_with_barrier: bool,
}

#[derive(Clone, Copy)]
pub enum Pattern {
    /// The threads under the guard write to a tile, and read from another thread's place.
    Exchange(Guard),
    /// Sums a tile in halves, with a barrier in a loop.
    TreeSum,
    /// Each thread learns whether the condition holds in any.
    Flag(Condition),
    Broadcast {
        writer: u32,
    },
    Atomic {
        operation: AtomicOperation,
        is_wide: bool,
        ordering: &'static str,
    },
    /// Loops until a flag shows that no thread has changed its value.
    Converge,
    /// Thread 0 publishes its value, and the threads of later waves spin until it has.
    Handoff,
}

#[derive(Clone, Copy)]
pub enum AtomicOperation {
    Add,
    Max,
    Xor,
    /// In a loop on `compare_exchange`.
    Multiply,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Storage {
    Shared,
    Global,
    LaunchSized,
    /// Shared memory that `global_asm!` declares, with a size or without.
    Assembly {
        is_sized: bool,
    },
}

impl Program {
    pub fn generate(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let shapes = [[64, 1, 1], [64, 1, 1], [96, 1, 1], [128, 1, 1], [16, 8, 1], [8, 4, 4], [4, 6, 8]];
        let (block, blocks) = (random.choice(shapes).unwrap(), random.choice([1, 1, 2, 3]).unwrap());
        let mut generator = Generator { random, threads: block.iter().product() };
        let body = generator.body(Scope { home: KERNEL_CRATE, depth: 0, is_in_loop: false });
        Self { seed, blocks, block, body }
    }

    pub fn name(&self) -> String {
        format!("program_{}", self.seed)
    }

    pub fn threads(&self) -> u32 {
        self.block.iter().product()
    }
}

#[derive(Clone, Copy)]
struct Scope {
    /// The crate that the code is in.
    home: usize,
    depth: u32,
    is_in_loop: bool,
}

struct Generator {
    random: Rng,
    threads: u32,
}

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn body(&mut self, scope: Scope) -> Vec<Statement> {
        let length = if scope.depth == 0 { self.random.u32(1..6) } else { self.random.u32(1..3) };
        (0..length).map(|_| self.statement(scope)).collect()
    }

    fn statement(&mut self, scope: Scope) -> Statement {
        let inner = Scope { depth: scope.depth + 1, ..scope };
        let home = self.random.usize(..=scope.home);
        match self.random.u32(..if scope.depth < DEEPEST_NESTING { 23 } else { 14 }) {
            0..8 => Statement::Communicate(self.communication(home, scope.is_in_loop)),
            8..11 => Statement::BetweenGuards(self.guard(), Box::new(self.collective())),
            11 => self.collective(),
            12 => Statement::AddToTotal,
            13 => Statement::ReadConstructed { home, value: self.random.u32(2..) },
            14 => Statement::BetweenGuards(self.guard(), Box::new(self.statement(inner))),
            15..17 => {
                let count = self.pick(&[None, None, Some(2), Some(3)]);
                Statement::Repeat(count, self.body(Scope { is_in_loop: true, ..inner }))
            }
            17 => Statement::When(self.random.u32(2..32), self.body(inner)),
            18..20 => self.call(Scope { home, ..inner }),
            // rustc copies the call, and LLVM may then inline and optimise each copy in its own way.
            _ => Statement::BetweenGuards(self.guard(), Box::new(self.call(Scope { home, ..inner }))),
        }
    }

    fn call(&mut self, scope: Scope) -> Statement {
        let attribute = self.pick(&["", "#[inline]", "#[inline(always)]", "#[inline(never)]"]);
        Statement::Call { home: scope.home, attribute, body: self.body(scope) }
    }

    fn collective(&mut self) -> Statement {
        let route = self.route();
        match self.random.u32(..5) {
            0 => Statement::Shuffle(route, None),
            1 => Statement::Shuffle(route, Some(self.random.u32(1..32))),
            2 => Statement::Ballot(route, self.condition()),
            _ => Statement::Barrier(route),
        }
    }

    fn route(&mut self) -> Route {
        self.pick(&["direct", "direct", "assembly", "library", "outlined"])
    }

    fn condition(&mut self) -> Condition {
        match self.random.u32(..6) {
            0 => Condition::IndexBit(self.random.u32(..7)),
            1 => Condition::ValueBit(self.random.u32(..32)),
            2 => Condition::Rare,
            _ => Condition::BelowLimit,
        }
    }

    fn guard(&mut self) -> Guard {
        let spelling = self.pick(&[Spelling::Bool, Spelling::Twice, Spelling::Option, Spelling::Result]);
        Guard { condition: self.condition(), spelling }
    }

    fn communication(&mut self, home: usize, is_in_loop: bool) -> Communication {
        use AtomicOperation::{Add, Max, Multiply, Xor};
        let pattern = match self.random.u32(..12) {
            0..4 => Pattern::Exchange(self.guard()),
            4 => Pattern::TreeSum,
            5 => Pattern::Flag(Condition::Rare),
            6 => Pattern::Flag(self.condition()),
            7 => Pattern::Broadcast { writer: self.random.u32(..self.threads) },
            8 => Pattern::Converge,
            9 => Pattern::Handoff,
            _ => Pattern::Atomic {
                operation: self.pick(&[Add, Max, Xor, Multiply]),
                is_wide: self.random.bool(),
                ordering: self.pick(&["Relaxed", "AcqRel", "SeqCst"]),
            },
        };
        let storage = match self.random.u32(..9) {
            0..4 => Storage::Shared,
            4..7 => Storage::Global,
            7 => Storage::LaunchSized,
            _ => Storage::Assembly { is_sized: self.random.bool() },
        };
        let is_reused = is_in_loop || !matches!(storage, Storage::Shared | Storage::Global);
        Communication { pattern, storage, home, route: self.route(), ends_with_barrier: is_reused }
    }
}
