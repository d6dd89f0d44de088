//! `--list-passes`, and the names that `--skip-pass` takes.

use super::TABLE;
use super::pass::{Levels, Pass};
use crate::diagnostics::{Diagnostic, Error, Result, nearest};

/// One line for each pass, in columns.
pub fn list() -> String {
    let line = |[number, name, stage, purpose, target, llvm, levels, upstream]: [&str; 8]| {
        let line = format!(
            "{number:>3}  {name:<36}{stage:<10}{purpose:<12}{target:<8}{llvm:<8}{levels:<11}{upstream}"
        );
        line.trim_end().to_owned() + "\n"
    };
    let mut text = line(["#", "name", "stage", "purpose", "target", "LLVM", "levels", "upstream"]);
    for (number, pass) in (1..).zip(TABLE) {
        let levels = match pass.levels {
            Levels::All => "all",
            Levels::Optimized => "optimised",
            Levels::Unoptimized => "-O0",
        };
        text += &line([
            &format!("{number}"),
            pass.name,
            pass.stage.name(),
            &format!("{:?}", pass.purpose).to_lowercase(),
            &pass.backend.map_or("both".into(), |backend| backend.to_string()),
            &llvm_range(pass),
            levels,
            pass.upstream.unwrap_or(""),
        ]);
    }
    text
}

/// Both ends count.
fn llvm_range(pass: &Pass) -> String {
    match [pass.first_llvm, pass.last_llvm].map(|end| end.map(|major| major.to_string())) {
        [None, None] => "all".into(),
        [first, last] => format!("{}..{}", first.unwrap_or_default(), last.unwrap_or_default()),
    }
}

pub fn check_names(names: &[String]) -> Result<()> {
    let known = || TABLE.iter().map(|pass| pass.name);
    let unknown = names.iter().filter(|name| !known().any(|known| known == *name)).map(|name| {
        let help = match nearest(name, known()).first() {
            Some(near) => format!("the nearest name is `{near}`"),
            None => "--list-passes shows them all".into(),
        };
        Diagnostic::new(format!("there is no pass `{name}`")).help(help)
    });
    Error::check(unknown.collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_name_is_used_once() {
        let names: std::collections::BTreeSet<_> = super::TABLE.iter().map(|pass| pass.name).collect();
        assert_eq!(names.len(), super::TABLE.len());
    }
}
