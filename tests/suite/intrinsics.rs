//! A kernel for each of LLVM 22's GPU intrinsics. It must give valid code, or be refused by name.

use crate::support::{AMDGPU, LINKER, NVPTX, Run, Sandbox, isolated, output, text, tool};
use std::collections::HashMap;
use std::fmt::Write;

/// Of the intrinsics in the order of their names, one in this many is tried.
const USUAL_STRIDE: usize = 61;
/// What an overloaded operand may be. Each attempt takes the next, until one links.
const OVERLOADS: [(&str, [&str; 3]); 5] = [
    ("llvm_any_ty", ["i32", "<4 x i32>", "<8 x i32>"]),
    ("llvm_anyint_ty", ["i32", "i64", "<8 x i32>"]),
    ("llvm_anyfloat_ty", ["float", "half", "<8 x float>"]),
    ("llvm_anyvector_ty", ["<2 x i32>", "<4 x i32>", "<4 x half>"]),
    ("llvm_anyptr_ty", ["ptr addrspace(1)", "ptr addrspace(3)", "ptr"]),
];

/// What `llvm-tblgen` prints for LLVM's `Intrinsics.td`.
struct Records<'t>(HashMap<&'t str, &'t str>);

impl<'t> Records<'t> {
    fn parse(text: &'t str) -> Self {
        Self(text.split("\ndef ").skip(1).filter_map(|record| record.split_once(' ')).collect())
    }

    fn is_a(&self, record: &str, class: &str) -> bool {
        self.0[record].lines().next().unwrap().split(' ').any(|word| word == class)
    }

    fn field(&self, record: &str, name: &str) -> &'t str {
        let (_, rest) = self.0[record].split_once(&format!(" {name} = ")).unwrap();
        rest.split_once(';').unwrap().0.trim_matches(['[', ']', '"'])
    }

    fn list(&self, record: &str, name: &str) -> Vec<&'t str> {
        self.field(record, name).split(", ").filter(|item| !item.is_empty()).collect()
    }

    fn intrinsic_name(&self, record: &str) -> String {
        match self.field(record, "LLVMName") {
            "" => record.replacen("int", "llvm", 1).replace('_', "."),
            name => name.to_owned(),
        }
    }

    /// A property of one parameter, such as `ImmArg`.
    fn property(&self, record: &str, class: &str, parameter: usize) -> Option<&'t str> {
        let mut properties = self.list(record, "IntrProperties").into_iter();
        let number = (parameter + 1).to_string();
        properties.find(|property| self.is_a(property, class) && self.field(property, "ArgNo") == number)
    }

    /// The results and then the parameters, as IR types. Metadata and variable arguments have none.
    fn types(&self, record: &str, attempt: usize) -> Option<Vec<String>> {
        let all = [self.list(record, "RetTypes"), self.list(record, "ParamTypes")].concat();
        let overload =
            |ty: &str| OVERLOADS.iter().find(|(name, _)| *name == ty).map(|(_, types)| types[attempt]);
        let mut overloads: Vec<_> = all.iter().filter_map(|ty| overload(ty)).collect();
        // An image's overloads end with its descriptor, and its sampler if it has one.
        if self.is_a(record, "AMDGPUImageDimIntrinsic") {
            let has_sampler = all.contains(&"llvm_i1_ty");
            let wanted: &[&str] = if has_sampler { &["<8 x i32>", "<4 x i32>"] } else { &["<8 x i32>"] };
            overloads.splice(overloads.len() - wanted.len().., wanted.iter().copied());
        }
        let mut unused = overloads.iter();
        let types = all.iter().map(|ty| match self.field(ty, "VT") {
            _ if overload(ty).is_some() => Some(unused.next()?.to_string()),
            _ if self.is_a(ty, "LLVMMatchType") => {
                Some(overloads[self.field(ty, "Number").parse::<usize>().unwrap()].to_owned())
            }
            "iPTR" => Some(format!("ptr addrspace({})", self.list(ty, "Sig").get(1).unwrap_or(&"0"))),
            name => value_type(name),
        });
        types.collect()
    }

    /// Loads the operands, and stores the result.
    fn kernel(&self, record: &str, triple: &str, attempt: usize) -> Option<String> {
        let types = self.types(record, attempt)?;
        let (results, parameters) = types.split_at(self.list(record, "RetTypes").len());
        let convention = if triple == AMDGPU { "amdgpu_kernel" } else { "ptx_kernel" };
        let mut ir =
            format!("target triple = \"{triple}\"\ndefine {convention} void @k(ptr addrspace(1) %p) {{\n");
        let mut arguments = Vec::new();
        for (number, ty) in parameters.iter().enumerate() {
            if self.property(record, "ImmArg", number).is_some() {
                let least = self.property(record, "Range", number).map(|range| self.field(range, "Lower"));
                let other = if ty == "i1" { "0" } else { ["0", "1", "4"][attempt] };
                arguments.push(format!("{ty} {}", least.unwrap_or(other)));
            } else {
                writeln!(ir, "%at{number} = getelementptr [512 x i8], ptr addrspace(1) %p, i32 {number}")
                    .unwrap();
                writeln!(ir, "%x{number} = load {ty}, ptr addrspace(1) %at{number}").unwrap();
                arguments.push(format!("{ty} %x{number}"));
            }
        }
        let call = format!("@{}({})", self.intrinsic_name(record), arguments.join(", "));
        let result = match results {
            [] => return Some(format!("{ir}call void {call}\nret void\n}}")),
            [one] => one.clone(),
            several => format!("{{ {} }}", several.join(", ")),
        };
        Some(format!("{ir}%r = call {result} {call}\nstore {result} %r, ptr addrspace(1) %p\nret void\n}}"))
    }
}

/// From a name such as `v2bf16`.
fn value_type(name: &str) -> Option<String> {
    if let Some(rest) = name.strip_prefix('v') {
        let (lanes, scalar) = rest.split_at(rest.find(char::is_alphabetic)?);
        return Some(format!("<{lanes} x {}>", value_type(scalar)?));
    }
    let ty = match name {
        "f16" => "half",
        "bf16" => "bfloat",
        "f32" => "float",
        "f64" => "double",
        "i1" | "i8" | "i16" | "i32" | "i64" | "i128" => name,
        _ => return None,
    };
    Some(ty.to_owned())
}

enum Verdict {
    Valid,
    Refused,
    Wrong(String),
}

fn link(sandbox: &Sandbox, name: &str, gpu: &str) -> Verdict {
    let mut linker = sandbox.command("timeout", "20");
    let result = linker.arg(LINKER).args(["k.ll", "-o", "out", "-a", gpu]).finish();
    let message = text(&result.stderr);
    match result.status.code() {
        Some(0) => {}
        Some(1) if message.contains(name) => return Verdict::Refused,
        _ => return Verdict::Wrong(format!("{}: {message}", result.status)),
    }
    if gpu.starts_with("gfx") {
        let code = output::check(&sandbox.path("out")).text;
        return match code
            .lines()
            .find(|line| [".long", "<unknown>", "Invalid"].iter().any(|mark| line.contains(mark)))
        {
            Some(line) => Verdict::Wrong(format!("it does not disassemble: {line}")),
            None => Verdict::Valid,
        };
    }
    let ptxas = sandbox.command(tool("cuda/bin/ptxas"), &format!("-arch {gpu} out -o cubin")).finish();
    if ptxas.status.success() { Verdict::Valid } else { Verdict::Wrong(text(&ptxas.stderr)) }
}

fn sweep(prefix: &str, triple: &str, gpus: &[&str]) {
    let stride = std::env::var("PTX_LINK_INTRINSICS").map_or(USUAL_STRIDE, |stride| stride.parse().unwrap());
    let headers = isolated("llvm-config-22").arg("--includedir").succeeds();
    let mut tblgen = isolated("llvm-tblgen-22");
    let printed =
        tblgen.args(["-I", headers.trim(), "llvm/IR/Intrinsics.td"]).current_dir(headers.trim()).succeeds();
    let records = Records::parse(&printed);
    let mut intrinsics: Vec<_> = records.0.keys().filter(|record| record.starts_with(prefix)).collect();
    intrinsics.sort();
    let (sandbox, mut wrong) = (Sandbox::new(), Vec::new());
    let (mut tried, mut valid_somewhere, mut valid, mut refused) = (0, 0, 0, 0);
    for record in intrinsics.into_iter().step_by(stride) {
        let mut kernels: Vec<_> =
            (0..3).filter_map(|attempt| records.kernel(record, triple, attempt)).collect();
        kernels.dedup();
        if kernels.is_empty() {
            continue;
        }
        let (name, valid_before) = (records.intrinsic_name(record), valid);
        for gpu in gpus {
            let mut verdict = Verdict::Refused;
            for kernel in &kernels {
                sandbox.write("k.ll", kernel);
                match link(&sandbox, &name, gpu) {
                    Verdict::Refused => {}
                    Verdict::Valid => {
                        verdict = Verdict::Valid;
                        break;
                    }
                    mistake => verdict = mistake,
                }
            }
            match verdict {
                Verdict::Valid => valid += 1,
                Verdict::Refused => refused += 1,
                Verdict::Wrong(reason) => wrong.push(format!("{name} on {gpu}: {}", reason.trim())),
            }
        }
        tried += 1;
        valid_somewhere += usize::from(valid > valid_before);
    }
    println!(
        "{tried} intrinsics, {valid_somewhere} valid on some GPU; {valid} links valid, {refused} refused"
    );
    assert!(wrong.is_empty(), "{} are neither valid nor refused:\n{}", wrong.len(), wrong.join("\n"));
    assert!(2 * valid_somewhere > tried, "most kernels are refused on every GPU, so they must be malformed");
}

#[test]
fn each_nvvm_intrinsic_assembles_or_is_refused() {
    sweep("int_nvvm_", NVPTX, &["sm_60", "sm_80", "sm_100a"]);
}

#[test]
fn each_amdgcn_intrinsic_disassembles_or_is_refused() {
    sweep("int_amdgcn_", AMDGPU, &["gfx90a", "gfx950", "gfx1100", "gfx1201"]);
}
