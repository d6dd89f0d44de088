//! Reads the command line, in any of the dialects that rustc and its linkers speak.

mod dialects;
pub mod host;
pub mod options;
mod response_file;

pub use dialects::from_nvlink_wrapper;
pub use response_file::quote;

use crate::diagnostics::Result;
use crate::os;
use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory, FromArgMatches};
use options::Options;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

pub struct CommandLine {
    pub options: Options,
    pub response_files: Vec<PathBuf>,
    matches: ArgMatches,
}

pub enum Parsed {
    Run(Box<CommandLine>),
    /// Help, the version, or a mistake in the arguments.
    Message(clap::Error),
}

pub fn expand_response_files(arguments: &[OsString]) -> Result<Vec<OsString>> {
    Ok(response_file::expand(arguments.iter().cloned())?.0)
}

/// `arguments` does not include the program's name.
pub fn parse(arguments: impl Iterator<Item = OsString>) -> Result<Parsed> {
    let (arguments, response_files) = response_file::expand(arguments)?;
    let arguments = dialects::to_native(arguments);
    let parsed =
        Options::command().no_binary_name(true).try_get_matches_from(arguments).and_then(|matches| {
            Ok(CommandLine { options: Options::from_arg_matches(&matches)?, response_files, matches })
        });
    Ok(parsed.map_or_else(Parsed::Message, |line| Parsed::Run(Box::new(line))))
}

/// An input as the command line names it.
pub struct Input {
    /// A path, or what follows `-l`.
    pub name: OsString,
    pub is_library: bool,
    /// Whether all of an archive's members are linked.
    pub is_whole: bool,
}

impl CommandLine {
    /// Files, `-l` and `--all-of`, in the order in which they were given.
    pub fn inputs(&self) -> Vec<Input> {
        let files = &self.options.files;
        let whole = |path: &PathBuf| match path.as_os_str().as_encoded_bytes().strip_prefix(b"-l") {
            Some(name) => Input { name: os::name_from_bytes(name).into(), is_library: true, is_whole: true },
            None => Input { name: path.into(), is_library: false, is_whole: true },
        };
        let plain = |name: &OsStr, is_library| Input { name: name.into(), is_library, is_whole: false };
        let places = |id| self.matches.indices_of(id).into_iter().flatten();
        let mut inputs: Vec<_> = places("all_of").zip(files.all_of.iter().map(whole)).collect();
        inputs.extend(places("inputs").zip(files.inputs.iter().map(|path| plain(path.as_ref(), false))));
        inputs.extend(places("libraries").zip(files.libraries.iter().map(|name| plain(name, true))));
        inputs.sort_by_key(|(place, _)| *place);
        inputs.into_iter().map(|(_, input)| input).collect()
    }

    /// The arguments given for the named fields of [`Options`], or for all in the named groups.
    pub fn arguments_for(&self, names: &[&str]) -> Vec<OsString> {
        let command = Options::command();
        let groups = command.get_groups().filter(|group| names.contains(&group.get_id().as_str()));
        let grouped: Vec<_> = groups.flat_map(|group| group.get_args()).collect();
        let mut arguments = Vec::new();
        for argument in command.get_arguments() {
            let id = argument.get_id();
            let wanted = grouped.contains(&id) || names.contains(&id.as_str());
            if !wanted || self.matches.value_source(id.as_str()) != Some(ValueSource::CommandLine) {
                continue;
            }
            let flag = argument.get_long().map_or_else(
                || format!("-{}", argument.get_short().unwrap_or('-')),
                |long| format!("--{long}"),
            );
            if !argument.get_action().takes_values() {
                arguments.push(flag.into());
                continue;
            }
            for value in self.matches.get_raw(id.as_str()).into_iter().flatten() {
                let mut joined = OsString::from(format!("{flag}="));
                joined.push(value);
                arguments.push(joined);
            }
        }
        arguments
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `--reproduce` writes the arguments out again, so they must come back the same.
    #[test]
    fn damaged_arguments_are_refused_or_can_be_repeated() {
        let groups = ["CodeOptions", "SymbolOptions"];
        let gnu = "-flavor gnu --version-script=F a.o -z now -plugin-opt=O3 -plugin-opt=mcpu=gfx90a -mllvm -x=1 \
            --whole-archive b.a -u k -o K --threads=2 -shared -O1";
        let native = "--export-symbol k --rlib b --bitcode=a -L D --target-cpu sm_70 --target-feature=+ptx80,+x \
            --ptx-version 8.1 -e asm,ptx -o K -Olto -Oz --debug --warn=spills --cache-size 9 -j2";
        let mut accepted = 0;
        for line in [gnu, native].iter().flat_map(|line| crate::fuzz::mutations(line.as_bytes())) {
            let words = line.split(|&byte| byte == b' ').map(|word| os::name_from_bytes(word).into());
            let Ok(Parsed::Run(first)) = parse(words) else { continue };
            let repeated = first.arguments_for(&groups).into_iter().chain(["input".into()]);
            let Ok(Parsed::Run(second)) = parse(repeated) else { panic!("{}", line.escape_ascii()) };
            let [first, second] = [first, second].map(|line| format!("{:?}", line.options.code));
            assert_eq!(first, second, "{}", line.escape_ascii());
            accepted += 1;
        }
        assert!(accepted > 0);
    }
}
