//! What a PICTURE and a USAGE come to.

use super::entry::{Entry, Usage};
use crate::records::field::Field;
use crate::records::options::{Align, Sign, Storage};
use crate::records::shape::MOST_RECORD_BYTES;

/// Each symbol with its count.
fn symbols(picture: &str) -> Option<Vec<(char, usize)>> {
    let mut found = Vec::new();
    let mut rest = picture.chars();
    while let Some(symbol) = rest.next().filter(|symbol| "AX9SVPZB0/,.+-*$CRDE".contains(*symbol)) {
        let mut count = 1;
        if let Some(inside) = rest.as_str().strip_prefix('(') {
            let (digits, after) = inside.split_once(')')?;
            (count, rest) =
                (digits.parse().ok().filter(|count| (1..=MOST_RECORD_BYTES).contains(count))?, after.chars());
        }
        found.push((symbol, count));
        if rest.as_str().is_empty() {
            return Some(found);
        }
    }
    None
}

/// An error goes on from the item's name.
pub fn field(entry: &Entry, usage: Option<Usage>, sign: Option<Sign>, start: usize) -> Result<Field, String> {
    let usage = usage.unwrap_or(Usage::Display);
    let mut field = Field::new(&entry.name, start, 0);
    if let Usage::Opaque(width) = usage {
        return Ok(Field { width, storage: Storage::Bytes, ..field });
    }
    let picture = entry.picture.as_deref().ok_or("has neither a PICTURE nor fields below it")?;
    let symbols = symbols(picture).ok_or_else(|| format!("has the picture {picture}, which Longshore cannot read"))?;
    let count = |symbols: &[(char, usize)], which: &str| -> usize {
        symbols.iter().filter(|(symbol, _)| which.contains(*symbol)).map(|(_, count)| count).sum()
    };
    let all = symbols.iter().map(|(_, count)| count).sum::<usize>();
    if count(&symbols, "9SVP") < all {
        // An edited number is text that a column's type can be declared for.
        field.align = (count(&symbols, "AX") == 0).then_some(Align::Right);
        field.width = all - count(&symbols, "SVP");
        // Its text does not show an implied point.
        if count(&symbols, "P") > 0 {
            return Err(format!("has the picture {picture}, which is both edited and scaled"));
        }
        let places = symbols.iter().position(|(symbol, _)| *symbol == 'V').map(|point| count(&symbols[point..], "9Z*"));
        field.scale = places.map(|places| places.min(39) as i8);
        return if usage == Usage::Display {
            Ok(field)
        } else {
            Err(format!("has the picture {picture}, which is no plain number"))
        };
    }

    let digits = count(&symbols, "9");
    let zeros = count(&symbols, "P");
    if !(1..=38).contains(&digits) || digits + zeros > 38 {
        return Err("must have 1 to 38 digits".to_owned());
    }
    let place = |wanted| symbols.iter().position(|(symbol, _)| *symbol == wanted);
    field.scale = Some(match (place('P'), place('V')) {
        (Some(zero), _) if Some(zero) < place('9') => (digits + zeros) as i8,
        (Some(_), _) => -(zeros as i8),
        (None, point) => point.map_or(0, |point| count(&symbols[point..], "9") as i8),
    });
    field.sign = if place('S').is_some() { sign.unwrap_or(Sign::Trailing) } else { Sign::None };
    field.blank_is_zero = entry.is_blank_when_zero;
    field.digits = (usage != Usage::Native).then_some(digits as u8);
    (field.storage, field.width) = match (usage, digits) {
        (Usage::Display, _) => {
            (Storage::Zoned, digits + usize::from(matches!(field.sign, Sign::LeadingSeparate | Sign::TrailingSeparate)))
        }
        (Usage::Packed, _) => (Storage::Packed, digits / 2 + 1),
        (_, ..=4) => (Storage::Binary, 2),
        (_, ..=9) => (Storage::Binary, 4),
        (_, ..=18) => (Storage::Binary, 8),
        _ => return Err("is a binary number of more than 18 digits".to_owned()),
    };
    Ok(field)
}
