//! Symbol names as people know them.

/// The source name of a Rust or C++ symbol, or the name itself.
pub fn demangle(symbol: &str) -> String {
    if let Ok(name) = rustc_demangle::try_demangle(&with_dots(symbol)) {
        return format!("{name:#}");
    }
    let cpp = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok());
    cpp.flatten().unwrap_or_else(|| symbol.to_owned())
}

/// For NVPTX, rustc's older mangling writes the `..` in a path as `$$`: an escape with nothing in it.
fn with_dots(symbol: &str) -> String {
    if !symbol.starts_with("_ZN") {
        return symbol.to_owned();
    }
    let pieces = symbol.split('$').enumerate().map(|(index, piece)| match (index % 2, piece) {
        (0, text) => text.to_owned(),
        (_, "") => "..".to_owned(),
        (_, escape) => format!("${escape}$"),
    });
    pieces.collect()
}

/// The candidates that `name` may be a slip for, nearest first.
pub fn nearest<'a>(name: &str, candidates: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let reach = (name.len() / 4).clamp(1, 3);
    let lowercase = name.to_lowercase();
    let mut near: Vec<_> = candidates
        .filter(|candidate| *candidate != name && candidate.len().abs_diff(name.len()) <= reach)
        .map(|candidate| (strsim::osa_distance(&lowercase, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= reach)
        .collect();
    near.sort_unstable();
    near.into_iter().map(|(_, candidate)| candidate).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn rusts_older_names_for_nvptx_are_readable() {
        let symbol = "_ZN42_$LT$$RF$T$u20$as$u20$core$$fmt$$Debug$GT$3fmt17h95724df58c27335eE";
        assert_eq!(super::demangle(symbol), "<&T as core::fmt::Debug>::fmt");
    }
}
