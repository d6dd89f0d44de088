//! Cuts PTX into words and punctuation.

/// These end with their line, and mean nothing to a run.
const LINE_DIRECTIVES: [&str; 4] = [".version", ".address_size", ".file", ".loc"];

pub struct Tokens<'t> {
    /// Each with its line number. The next one is last.
    rest: Vec<(&'t str, usize)>,
    /// Of the one that was taken last.
    pub line: usize,
}

fn word_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let mut length = 0;
    loop {
        match &bytes[length..] {
            [b':', b':', ..] => length += 2,
            [byte, ..] if byte.is_ascii_alphanumeric() || b"_$%.".contains(byte) => length += 1,
            _ => return length,
        }
    }
}

impl<'t> Tokens<'t> {
    pub fn new(ptx: &'t str) -> Self {
        let (mut tokens, mut rest, mut line) = (Vec::new(), ptx, 1);
        while let Some(first) = rest.chars().next() {
            let through = |end: &str| rest[1..].find(end).map_or(rest.len(), |at| 1 + at + end.len());
            let word = &rest[..word_length(rest)];
            let (length, is_token) = match first {
                _ if rest.starts_with("//") || LINE_DIRECTIVES.contains(&word) => (through("\n"), false),
                _ if rest.starts_with("/*") => (through("*/"), false),
                _ if word == ".pragma" => (through(";"), false),
                _ if word == ".section" => (through("}"), false),
                _ => (word.len().max(first.len_utf8()), !first.is_whitespace()),
            };
            let (text, after) = rest.split_at(length);
            if is_token {
                tokens.push((text, line));
            } else {
                line += text.bytes().filter(|&byte| byte == b'\n').count();
            }
            rest = after;
        }
        tokens.reverse();
        Self { rest: tokens, line: 0 }
    }

    pub fn peek(&self) -> Option<&'t str> {
        self.rest.last().map(|(token, _)| *token)
    }

    pub fn next(&mut self) -> &'t str {
        let (token, line) = self.rest.pop().expect("the PTX is cut short");
        self.line = line;
        token
    }

    pub fn next_if(&mut self, is_wanted: impl Fn(&str) -> bool) -> Option<&'t str> {
        if self.peek().is_some_and(is_wanted) { Some(self.next()) } else { None }
    }

    pub fn eat(&mut self, wanted: &str) -> bool {
        self.next_if(|token| token == wanted).is_some()
    }

    pub fn expect(&mut self, wanted: &str) {
        let token = self.next();
        assert!(token == wanted, "line {}: `{token}` is not `{wanted}`", self.line);
    }

    pub fn count(&mut self) -> usize {
        let token = self.next();
        number(token).unwrap_or_else(|| panic!("line {}: `{token}` is not a number", self.line)) as usize
    }
}

/// An integer, or the bits of a float in hexadecimal.
pub fn number(token: &str) -> Option<u64> {
    let token = token.trim_end_matches('U');
    let (radix, digits) = match token.as_bytes() {
        [b'0', b'x' | b'X' | b'f' | b'F' | b'd' | b'D', ..] => (16, &token[2..]),
        [b'0', b'b' | b'B', ..] => (2, &token[2..]),
        [b'0', ..] => (8, token),
        _ => (10, token),
    };
    u64::from_str_radix(digits, radix).ok()
}
