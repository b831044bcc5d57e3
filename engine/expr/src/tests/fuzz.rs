//! Seeded searches through the grammar, the functions and their patterns.

use std::cell::Cell;

use longshore_fuzz::{damaged_text, matching, search};
use longshore_model::DataType;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::{compile, first, outcomes};
use crate::functions::{self, Parameter};

/// Whether it compiles. [`outcomes`] holds the evaluators against each other.
fn has_values(text: &str, target: Option<&str>) -> bool {
    let outcome = compile(text, target).and_then(|compiled| outcomes(&compiled));
    assert!(outcome.as_ref().err().is_none_or(|error| !error.message().contains("internal")), "{text}: {outcome:?}");
    outcome.is_ok()
}

fn expressions() -> impl Strategy<Value = String> {
    const LEAVES: &str = "n small price `any\u{a0}size` x name code day ok null 0 -1 2.5 1e300 '' 'é;' '%dd' '2026-01-31' '08:05:00' \
                          99999999999999999999999999999999999999 0.00000000000000000000000000000000000001";
    let leaf = prop::sample::select(LEAVES.split(' ').map(|leaf| leaf.replace('\u{a0}', " ")).collect::<Vec<_>>());
    let names: Vec<_> =
        functions::all().filter(|own| own.example.contains(" = ")).map(functions::Function::name).collect();
    leaf.prop_recursive(2, 8, 3, move |inner| {
        let operator = prop::sample::select(&["+", "-", "*", "/", ":", "=", "<", "and", "or", "like"][..]);
        prop_oneof![
            1 => (inner.clone(), operator, inner.clone()).prop_map(|(a, operator, b)| format!("({a} {operator} {b})")),
            3 => (prop::sample::select(names.clone()), prop::collection::vec(inner, 1..4))
                .prop_map(|(name, arguments)| format!("{name}({})", arguments.join(", "))),
        ]
    })
}

#[test]
fn the_evaluators_agree_on_whatever_compiles() {
    search(3_000, expressions(), |text| _ = has_values(&text, None));
}

#[test]
fn damaged_text_compiles_or_has_its_mistake_marked() {
    let whole = "If not `any size` between -1.5e0 and .5 or name[1, 2] like 'é''%' Then Left(\"a\", n) : @TRUE Else n in (1, ${p})";
    search(
        2_000,
        prop_oneof![damaged_text(whole), damaged_text(&whole.replace("${p}", "2")), matching("[ -~é]{0,12}")],
        |text| match compile(&text, None) {
            Ok(_) => _ = has_values(&text, None),
            Err(error) => assert!(error.span().is_some_and(|(start, end)| text.get(start..end).is_some()), "{error}"),
        },
    );
}

/// Values at the edges of what a parameter takes, with `|` between them.
fn arguments_for(parameter: Parameter) -> &'static str {
    match parameter {
        Parameter::Type(DataType::Text) => {
            "name|code|price|''|'é;;é'|';'|'é'|'L'|'Mon'|'YY'|'floor'|'int8'|'decimal[5,2]'|'1,64'|'UTC'|'Asia/Tokyo'|'$1$'|'-1.5'|'9999-12-32'"
        }
        Parameter::Type(DataType::BigInt) => "n|small|0|1|2|12|-1|40|-9223372036854775807 - 1|2147483648|9999",
        Parameter::Type(DataType::Binary) => "StringToRaw(name)|null",
        Parameter::Type(DataType::Time) => "clock|at|instant|'23:59:59'",
        Parameter::Type(DataType::Date | DataType::Timestamp) | Parameter::Moment => "day|at|instant|'2028-02-29'",
        Parameter::Compiled(_) => "name|'%yyyy%ddd'|'%hh%nn'|'%Y %z %s'|'(.)é*'|'1A0X'|'%_'",
        Parameter::Any => "name|code|n|price|x|r|day|at|instant|ok|null|`any size`|'a'|1",
        _ => {
            "n|small|price|x|r|ok|`any size`|-0.5|0|1e300|99999999999999999999999999999999999999|0.00000000000000000000000000000000000001"
        }
    }
}

#[test]
fn every_function_takes_the_edges_of_its_parameters() {
    let all: Vec<_> = functions::all().filter(|own| own.example.contains(" = ")).collect();
    let targets = select(&[None, None, Some("text"), Some("decimal(5,2)"), Some("real")]);
    let compiled = Cell::new(0);
    search(4_000, (0..all.len(), any::<[Index; 9]>(), targets), |(function, choices, target)| {
        let signature = all[function].parse().unwrap();
        let count = signature.required + choices[8].index(signature.parameters.len() - signature.required + 1);
        let argument = |(parameter, choice): (&Parameter, &Index)| {
            *choice.get(&Vec::from_iter(arguments_for(*parameter).split('|')))
        };
        let arguments: Vec<_> = signature.parameters.iter().zip(&choices).take(count).map(argument).collect();
        let text = format!("{}({})", all[function].name(), arguments.join(", "));
        compiled.set(compiled.get() + u32::from(has_values(&text, target)));
    });
    assert!(compiled.get() > 2_000);
}

/// Its text with no more brackets than it needs, how tightly that binds, and its value.
type Sum = (String, u8, i64);

#[test]
fn operators_bind_as_the_manual_says() {
    type Operator = (&'static str, u8, fn(i64, i64) -> i64);
    const OPERATORS: &[Operator] = &[
        ("or", 0, |a, b| (a != 0 || b != 0).into()),
        ("and", 1, |a, b| (a != 0 && b != 0).into()),
        ("<", 3, |a, b| (a < b).into()),
        ("=", 3, |a, b| (a == b).into()),
        ("+", 4, |a, b| a + b),
        ("-", 4, |a, b| a - b),
        ("*", 5, |a, b| a * b),
    ];
    let within = |(text, binding, _): &Sum, least| if *binding < least { format!("({text})") } else { text.clone() };
    let leaves = prop_oneof![Just(("n".to_owned(), 7, 7)), (0..4_i64).prop_map(|own| (own.to_string(), 7, own))];
    let sums = leaves.prop_recursive(4, 12, 2, move |inner| {
        prop_oneof![
            4 => (inner.clone(), select(OPERATORS), inner.clone()).prop_map(move |(a, (sign, binding, apply), b)| {
                // Comparisons do not chain.
                let left = within(&a, binding + u8::from(binding == 3));
                let right = within(&b, binding + 1);
                (format!("{left} {sign} {right}"), binding, apply(a.2, b.2))
            }),
            1 => inner.clone().prop_map(move |a| (format!("-{}", within(&a, 6)), 6, -a.2)),
            1 => inner.prop_map(move |a| (format!("not {}", within(&a, 2)), 2, (a.2 == 0).into())),
        ]
    });
    search(1_000, sums, |(text, _, value)| assert_eq!(first(&text, Some("bigint")), value.to_string()));
}

fn is_like(text: &[char], pattern: &[char]) -> bool {
    match pattern {
        [] => text.is_empty(),
        ['%', rest @ ..] => (0..=text.len()).any(|at| is_like(&text[at..], rest)),
        ['_', rest @ ..] => !text.is_empty() && is_like(&text[1..], rest),
        ['\\', own, rest @ ..] | [own, rest @ ..] => text.first() == Some(own) && is_like(&text[1..], rest),
    }
}

#[test]
fn like_agrees_with_a_plain_matcher() {
    search(500, (matching("[aé.%\\\\\n]{0,3}"), matching("[aé.%%_*(\\\\]{0,4}")), |(text, pattern)| {
        let expected = is_like(&Vec::from_iter(text.chars()), &Vec::from_iter(pattern.chars()));
        assert_eq!(first(&format!("'{text}' like '{pattern}'"), None), expected.to_string());
    });
}

#[test]
fn any_pattern_of_fields_or_replacement_gives_a_value_or_a_fault() {
    search(300, matching("([0-9]{1,2}(-[0-9]?)?[NX]?|1A|\\.\\.\\.|[\"é({}$_]|\\$[01]){0,4}"), |pattern| {
        has_values(&format!("MatchField(name, '{pattern}', 1)"), None);
        has_values(&format!("RegexReplace(name, '(.)', '{}')", pattern.replace("${", "$${")), None);
    });
}
