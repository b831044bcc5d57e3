use crate::read::testing::{assert_has, csv, refused};

#[test]
fn a_list_in_another_column_decides_no_decimal_mark() {
    for text in [
        "pumps,price\n\"1,2\",1.659\n3,1.729\n",
        "pumps;price\n1,2;1.659\n3;1.729\n",
        "pumps\tprice\n1,2\t1.659\n3\t1.729\n",
    ] {
        let read = csv(text, "", "");
        assert!(read.rows[0].ends_with("|1.659"), "{read:?}");
        assert_has(&read.warnings, &["\"price\"", "`decimal_mark`"]);
        refused(text, "", "pumps decimal(4,1); price decimal(8,3)", &["\"price\"", "`decimal_mark`"]);
    }
    let between_commas = "pumps,price\n\"1,2\",1.659\n3,1.729\n";
    assert_eq!(csv(between_commas, "", "").rows, ["1,2|1.659", "3|1.729"]);
    assert_eq!(csv(between_commas, "", "pumps text; price decimal(8,3)").rows, ["1,2|1.659", "3|1.729"]);
    assert_eq!(csv("section;weight\n1.2;1,234\n", "", "").rows, ["1.2|1,234"]);
}

#[test]
fn a_column_that_can_only_be_numbers_decides_for_the_others() {
    for amounts in [["0,5", "3"], ["1.234,5", "3"], ["7,25", "3,10"]] {
        let text = format!("qty;amount\n12.000;{}\n750;{}\n", amounts[0], amounts[1]);
        for table in ["", "qty integer; amount decimal(8,2)"] {
            assert!(csv(&text, "", table).rows[0].starts_with("12000|"), "{text:?}");
        }
    }
    assert_eq!(csv("qty,price\n\"1,234\",1.5\n", "", "").rows, ["1234|1.5"]);
}

#[test]
fn columns_that_disagree_or_have_words_decide_nothing() {
    for text in ["a|b|c\n0,5|0.5|1.659\n", "a|b|c\nsee|x|1.659\n0,5|x|1.659\n"] {
        assert!(csv(text, "", "").rows[0].ends_with("|1.659"), "{text:?}");
    }
}

#[test]
fn a_column_overrules_the_others_however_late() {
    let text = format!("a;b;x\n{}0,5;1.5;x\n", format!("0,5;1.659;{}\n", "x".repeat(1_000)).repeat(600));
    assert!(csv(&text, "", "a decimal(8,3); b decimal(8,3); x text").rows[0].starts_with("0.500|1.659|"));
}

#[test]
fn an_address_is_no_number() {
    let text = "host;amount;people\n192.168.100.200;0,5;1.234.567\n";
    for options in ["", r#""decimal_mark": ",""#] {
        assert_eq!(csv(text, options, "").rows, ["192.168.100.200|0.5|1234567"]);
    }
}
