//! A copybook's text as sentences of words.

/// A card has a sequence number in columns 1 to 6, an indicator in 7, and a label from 73 on.
const CODE: std::ops::Range<usize> = 7..72;

fn is_card(line: &[char]) -> bool {
    let number = &line[..line.len().min(CODE.start - 1)];
    let indicator = line.get(CODE.start - 1);
    (number.iter().all(|c| *c == ' ')
        || (number.len() == CODE.start - 1 && number.iter().all(char::is_ascii_alphanumeric)))
        && indicator.is_none_or(|indicator| " */-dD".contains(*indicator))
}

/// The code of each line, with its number. A continued line is joined to the one before.
fn lines(text: &str) -> Result<Vec<(usize, String)>, usize> {
    let all: Vec<Vec<char>> =
        text.lines().map(|line| line.trim_end_matches('\u{1a}').trim_end().chars().collect()).collect();
    let is_remark = |line: &[char]| line.iter().find(|c| !c.is_whitespace()) == Some(&'*');
    let are_cards = all.iter().all(|line| is_card(line) || is_remark(line));
    let mut code = Vec::<(usize, String)>::new();
    for (number, line) in (1..).zip(&all).filter(|(_, line)| !is_remark(line)) {
        let own: String =
            if are_cards { line.iter().take(CODE.end).skip(CODE.start).collect() } else { line.iter().collect() };
        if are_cards && line.len() > CODE.end && line.last() == Some(&'.') && !own.trim_end().ends_with('.') {
            return Err(number);
        }
        match (line.get(CODE.start - 1).filter(|_| are_cards), code.last_mut()) {
            (Some('-'), Some((_, before))) => before.push_str(own.trim_start().trim_start_matches(['\'', '"'])),
            (None | Some(' '), _) => code.push((number, own)),
            _ => {}
        }
    }
    Ok(code)
}

/// Each with the line that it starts on. A literal is the one word `'`. The error is a card whose code runs into its label.
pub fn sentences(text: &str) -> Result<Vec<(usize, Vec<String>)>, usize> {
    let mut sentences = Vec::<(usize, Vec<String>)>::new();
    let mut is_open = false;
    for (number, line) in lines(text)? {
        let mut rest = line.trim_start();
        while !rest.is_empty() && !rest.starts_with("*>") {
            let end = rest.find(|c: char| c.is_whitespace() || c == '\'' || c == '"').unwrap_or(rest.len());
            let (word, after) = match rest[end..].chars().next() {
                Some(quote @ ('\'' | '"')) => ("'", rest[end + 1..].split_once(quote).map_or("", |(_, after)| after)),
                _ => rest.split_at(end),
            };
            rest = after.trim_start();
            let bare = word.strip_suffix(['.', ',', ';']).unwrap_or(word);
            if !bare.is_empty() && !["EJECT", "SKIP1", "SKIP2", "SKIP3"].contains(&bare) {
                match sentences.last_mut().filter(|_| is_open) {
                    Some((_, words)) => words.push(bare.to_owned()),
                    None => sentences.push((number, vec![bare.to_owned()])),
                }
                is_open = true;
            }
            is_open &= !word.ends_with('.');
        }
    }
    Ok(sentences)
}
