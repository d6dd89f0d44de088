//! What the user is told: errors, warnings, timings and progress.

mod names;
mod progress;
mod timeline;

pub use names::{demangle, nearest};
pub use progress::Progress;
pub use timeline::Timeline;

use anstyle::{AnsiColor, Style};
use std::fmt::Write as _;
use std::io::Write as _;
use std::path::Path;

/// More problems than this are counted, not shown.
const MOST_SHOWN: usize = 20;

pub type Result<T> = std::result::Result<T, Error>;

/// One message: what is wrong, the facts around it, and what to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    message: String,
    notes: Vec<String>,
    help: Vec<String>,
}

#[derive(Clone, Copy)]
pub enum Severity {
    Warning,
    Error,
}

impl Diagnostic {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), notes: Vec::new(), help: Vec::new() }
    }

    pub fn io(verb: &str, path: &Path, error: impl std::fmt::Display) -> Self {
        Self::new(format!("cannot {verb} {}: {error}", path.display()))
    }

    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help.push(help.into());
        self
    }

    pub fn print(&self, severity: Severity) {
        let (label, colour) = match severity {
            Severity::Warning => ("warning", AnsiColor::Yellow),
            Severity::Error => ("error", AnsiColor::Red),
        };
        let (style, bold) = (Style::new().bold().fg_color(Some(colour.into())), Style::new().bold());
        let mut text = format!("{style}{label}{style:#}: {}\n", printable(&self.message));
        for note in &self.notes {
            let _ = writeln!(text, "  {}", printable(note));
        }
        for help in &self.help {
            let _ = writeln!(text, "  {bold}help{bold:#}: {}", printable(help));
        }
        let _ = anstream::stderr().write_all(text.as_bytes());
    }
}

/// Names come from inputs: they must not steer the terminal, or pass for messages of their own.
pub fn printable(text: &str) -> String {
    let mut safe = String::new();
    for character in text.chars() {
        match character {
            '\n' => safe.push_str("\n    "),
            _ if character.is_control() => safe.extend(character.escape_default()),
            _ => safe.push(character),
        }
    }
    safe
}

/// Why a link failed: one or more problems.
#[derive(Debug)]
pub struct Error(Vec<Diagnostic>);

impl Error {
    /// Fails if there are any problems.
    pub fn check(problems: Vec<Diagnostic>) -> Result<()> {
        if problems.is_empty() { Ok(()) } else { Err(Self(problems)) }
    }

    /// Adds a note to each problem.
    pub fn note(self, note: String) -> Self {
        Self(self.0.into_iter().map(|problem| problem.note(&note)).collect())
    }

    pub fn print(&self) {
        for problem in self.0.iter().take(MOST_SHOWN) {
            problem.print(Severity::Error);
        }
        if self.0.len() > MOST_SHOWN {
            let _ = writeln!(std::io::stderr(), "and {} more", self.0.len() - MOST_SHOWN);
        }
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        for problem in &self.0 {
            f.write_str(&problem.message)?;
            problem.notes.iter().try_for_each(|note| write!(f, "\n{note}"))?;
            problem.help.iter().try_for_each(|help| write!(f, "\nhelp: {help}"))?;
        }
        Ok(())
    }
}

impl From<Diagnostic> for Error {
    fn from(problem: Diagnostic) -> Self {
        Self(vec![problem])
    }
}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Diagnostic::new(message).into()
    }
}
