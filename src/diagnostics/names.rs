//! Symbol names as people know them.

/// The source name of a Rust or C++ symbol, or the name itself.
pub fn demangle(symbol: &str) -> String {
    if let Ok(name) = rustc_demangle::try_demangle(symbol) {
        return format!("{name:#}");
    }
    let cpp = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok());
    cpp.flatten().unwrap_or_else(|| symbol.to_owned())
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
