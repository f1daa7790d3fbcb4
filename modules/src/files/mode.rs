//! A file's mode, as a number or as `u=rw,go-w`.

use anyhow::{Context, Result};
use muster_inventory::Value;

#[derive(Clone)]
pub(crate) enum Mode {
    Exact(u32),
    Symbolic(String),
}

impl Mode {
    pub fn read(value: &Value) -> Result<Self> {
        let text = value.to_string();
        let number = value
            .as_int()
            .or_else(|| i64::from_str_radix(text.trim().trim_start_matches("0o"), 8).ok());
        let mode = match number {
            Some(number) => {
                u32::try_from(number).ok().filter(|number| *number <= 0o7777).map(Self::Exact)
            }
            None => symbolic(&text, 0, false, 0).map(|_| Self::Symbolic(text.clone())),
        };
        mode.with_context(|| format!("mode must be in octal or symbolic form, not {text}"))
    }

    pub fn applied_to(&self, current: u32, is_folder: bool, umask: u32) -> u32 {
        match self {
            Self::Exact(mode) => *mode,
            Self::Symbolic(text) => symbolic(text, current, is_folder, umask).unwrap_or(current),
        }
    }
}

fn symbolic(text: &str, mut mode: u32, is_folder: bool, umask: u32) -> Option<u32> {
    const SIGNS: [char; 3] = ['+', '-', '='];
    for clause in text.split(',') {
        let (who, mut rest) = clause.split_at(clause.find(SIGNS).unwrap_or(clause.len()));
        let masked = if who.is_empty() { umask } else { 0 };
        let who = if ["", "a"].contains(&who) { "ugo" } else { who };
        let class_mask = |class| [0o4700, 0o2070, 0o1007].get("ugo".find(class)?).copied();
        let masks: Vec<u32> = who.chars().map(class_mask).collect::<Option<_>>()?;
        while let Some((sign, after)) = rest.split_at_checked(1) {
            let letters;
            (letters, rest) = after.split_at(after.find(SIGNS).unwrap_or(after.len()));
            // Unlike chmod, Ansible applies the clause to one class at a time, so each class sees
            // the bits that the previous one was given.
            for mask in &masks {
                let bits = bits_of(letters, mode, is_folder, masked)? & mask;
                mode = match sign {
                    "+" => mode | bits,
                    "-" => mode & !bits,
                    _ => mode & !mask | bits,
                };
            }
        }
    }
    Some(mode)
}

/// The bits that `letters` stand for, in all three classes: user, group and others.
fn bits_of(letters: &str, mode: u32, is_folder: bool, masked: u32) -> Option<u32> {
    let of_letter = |letter| match letter {
        'r' => Some(0o444 & !masked),
        'w' => Some(0o222 & !masked),
        'x' => Some(0o111 & !masked),
        'X' => Some(if is_folder || mode & 0o111 != 0 { 0o111 } else { 0 }),
        's' => Some(0o6000),
        't' => Some(0o1000),
        _ => Some((mode >> (3 * "ogu".find(letter)?) & 7) * 0o111),
    };
    letters.chars().try_fold(0, |bits, letter| Some(bits | of_letter(letter)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbolic_modes_work_as_in_chmod() {
        let applied = |text: &str, current, is_folder| {
            Mode::read(&text.into()).unwrap().applied_to(current, is_folder, 0o22)
        };
        assert_eq!(applied("u=rwX,go=rX", 0o600, true), 0o755);
        assert_eq!(applied("u=rwX,go=rX", 0o600, false), 0o644);
        assert_eq!(applied("+w,g=u,o-r+t", 0o444, false), 0o1660);
        assert_eq!(applied("0640", 0o777, false), 0o640);
        assert!(
            ["u+z", "rw", "0999", "17777", "preserve"]
                .iter()
                .all(|text| Mode::read(&(*text).into()).is_err())
        );
    }
}
