//! Keeps users' names from acting on whatever shows them. No Kubernetes name is changed.

/// A cell that a spreadsheet will not run as a formula.
pub fn for_spreadsheet(name: &str) -> String {
    match name.trim_start().starts_with(['=', '+', '-', '@']) {
        true => format!("'{name}"),
        false => name.into(),
    }
}

/// Spells out all that could move the cursor, restyle a terminal or reorder a line, but line breaks.
pub fn for_terminal(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for it in text.chars() {
        let reorders = matches!(it, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        match it != '\n' && (it.is_control() || reorders) {
            true => shown.extend(it.escape_default()),
            false => shown.push(it),
        }
    }
    shown
}
