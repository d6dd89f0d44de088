//! A last look at the joined PTX, for what ptxas or the driver would reject.

use super::text::PtxFile;
use super::{limits, symbols};
use crate::diagnostics::{Error, Result};

pub fn check(ptx: &str, cpu: &str) -> Result<()> {
    let (symbols, mut problems) = symbols::read(&PtxFile::parse(ptx)?);
    problems.extend(limits::exceeded(&symbols, cpu));
    Error::check(problems)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn problems(items: &str) -> String {
        let ptx = format!(".version 7.0\n.target sm_70\n.address_size 64\n{items}\n");
        check(&ptx, "sm_70").err().map(|error| error.to_string()).unwrap_or_default()
    }

    #[test]
    fn each_kind_of_mistake_is_found() {
        for (items, expected) in [
            (".extern .shared .align 4 .b8 a.b[];", "cannot spell the name `a.b`"),
            (".entry k()\n{\ncall f, ();\n}\n.func f()\n{\n}", "`k` names `f`, which is not declared"),
            (
                ".shared .align 4 .u32 s;\n.global .align 8 .u64 p$1 = generic(s);",
                "`p` starts out pointing to `s`",
            ),
            (
                ".const .align 4 .u32 c;\n.entry k()\n{\nst.const.u32 [c], 1;\n}",
                "`k` writes to constant memory",
            ),
            (".func f(\n.param .align 256 .b8 p[256]\n)\n{\n}", "aligned to 256"),
        ] {
            assert!(problems(items).contains(expected), "{items}: {}", problems(items));
        }
        assert_eq!(problems(".func f();\n.entry k()\n{\ncall f, ();\n}\n.func f()\n{\n}"), "");
    }
}
