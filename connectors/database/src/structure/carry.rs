//! One table's [`Structure`] in the terms of its copy.

use longshore_model::{Column, Result};

use super::expression::Translator;
use super::naming::Names;
use super::omissions::Omissions;
use super::parents::{Parent, Parents};
use super::{ForeignKey, Index, Request, Structure};
use crate::ddl::{Additions, ColumnAdditions, Ddl, NewIndex};
use crate::driver::Dialect;
use crate::options::Part;
use crate::{NameCase, column_list};

pub struct Carrier<'a> {
    pub translator: Translator<'a>,
    pub request: &'a Request,
    pub structure: &'a Structure,
    pub parents: &'a Parents<'a>,
    pub case: NameCase,
    pub names: &'a mut Names,
    pub omissions: &'a mut Omissions,
    /// What was asked for and cannot be had, and what no copy gets.
    pub missing: Vec<String>,
}

impl<'a> Carrier<'a> {
    fn dialect(&self) -> &'a dyn Dialect {
        self.translator.dialect
    }

    fn ddl(&self) -> &'static dyn Ddl {
        self.dialect().write_rules().ddl
    }

    /// Those of `all` that are to be carried: all or none.
    fn chosen<T>(&mut self, part: Part, all: impl IntoIterator<Item = T>) -> Vec<T> {
        let all = Vec::from_iter(all);
        if self.request.wants(part) {
            return all;
        }
        self.omissions.count_unwanted(part, all.len());
        Vec::new()
    }

    fn name(&mut self, wanted: &str, fallback: &str, is_local: bool) -> String {
        let name = self.names.take(wanted, &self.translator.copy.id, (fallback, self.case), is_local);
        self.dialect().quote(&name)
    }

    pub fn additions(&mut self) -> Result<Additions> {
        let Structure { indexes, foreign_keys, checks, others, .. } = self.structure;
        let mut additions = Additions::default();
        self.add_to_columns(&mut additions)?;
        let mut lists = vec![self.translator.copy.primary_key.clone()];
        for index in self.chosen(Part::Indexes, indexes) {
            additions.indexes.extend(self.index(index, &mut lists));
        }
        let is_local = self.ddl().names_constraints_by_table();
        let checks = Vec::from_iter(checks.iter().filter(|(_, check)| !self.translator.is_idle(check)));
        for (name, check) in self.chosen(Part::Checks, checks) {
            match self.translator.condition(check) {
                Some(condition) => additions.checks.push((self.name(name, "check", is_local), condition)),
                None => self.missing.push(format!("the check {}", format!("{name} {}", check.sql).trim_start())),
            }
        }
        for key in self.chosen(Part::ForeignKeys, foreign_keys) {
            let Translator { original, copy, .. } = self.translator;
            let parent = self.parents.of(key, original, &copy.id)?;
            match parent.and_then(|parent| self.foreign_key(key, &parent)) {
                Ok(clause) => additions.foreign_keys.push((self.name(&key.name, "fk", is_local), clause)),
                Err(why) => self.missing.push(format!("the foreign key {}, since {why}", key.name)),
            }
        }
        self.missing.extend(others.iter().cloned());
        self.note_columns();
        Ok(additions)
    }

    fn add_to_columns(&mut self, additions: &mut Additions) -> Result<()> {
        let Structure { defaults, identities, comments, .. } = self.structure;
        let Translator { original, copy, dialect, .. } = self.translator;
        let ddl = self.ddl();
        additions.columns = vec![ColumnAdditions::default(); copy.columns.len()];
        let place = |name: &String| original.position_in_copy(name);
        let defaults = defaults.iter().filter(|(_, default)| !self.translator.is_idle(default));
        let defaults = Vec::from_iter(defaults.filter_map(|(name, default)| Some((name, place(name)?, default))));
        for (name, position, default) in self.chosen(Part::Defaults, defaults) {
            let sql = self.translator.default(default, &copy.columns[position]);
            self.missing.extend(sql.is_none().then(|| format!("the default of {name}, {}", default.sql)));
            additions.columns[position].default = sql;
        }
        let identities = identities.iter().filter_map(|(name, identity)| Some((name, place(name)?, identity)));
        for (name, position, identity) in self.chosen(Part::Identity, identities) {
            match identity.step > 0 && ddl.can_number(copy, position, identity) {
                true => additions.columns[position].identity = Some(*identity),
                false => self.missing.push(format!("the identity of {name}")),
            }
        }
        for (name, text) in self.chosen(Part::Comments, comments) {
            let is_of_table = name.is_empty();
            let comment = match place(name) {
                _ if is_of_table => &mut additions.comment,
                Some(position) => &mut additions.columns[position].comment,
                None => continue,
            };
            match ddl.can_comment(place(name).map(|position| &copy.columns[position]), text) {
                true => *comment = Some(ddl.string(text, dialect)?),
                false => self.missing.push(format!("the comment on {}", if is_of_table { "it" } else { name })),
            }
        }
        Ok(())
    }

    /// Names the columns whose values are copied, but not what stands behind them.
    fn note_columns(&mut self) {
        let Translator { original, copy, .. } = self.translator;
        for (position, made) in original.positions.iter().zip(&copy.columns) {
            let own = &original.table.columns[*position];
            let name = &own.column.name;
            let is_identity = || self.structure.identities.iter().any(|(column, _)| column == name);
            if own.is_generated && !is_identity() {
                self.missing.push(format!("the expression that computes {name}"));
            }
            let has_own_type = |column: &Column| column.native.is_some() || column.meaning().is_some();
            if has_own_type(&own.column) && !has_own_type(&made.column) {
                self.missing.push(format!("the type {} of {name}, which is {}", own.sql_type, made.sql_type));
            }
        }
    }

    /// `lists` has the columns of the indexes so far. Some databases refuse a second index on the same ones.
    fn index(&mut self, index: &Index, lists: &mut Vec<Vec<usize>>) -> Option<NewIndex> {
        let Translator { original, copy, dialect, .. } = self.translator;
        let ddl = self.ddl();
        let is_local = ddl.names_indexes_by_table();
        let native = (self.translator.is_same_kind() && !index.native.is_empty()).then_some(&index.native);
        if let Some(definition) = native.and_then(|native| self.translator.with_copys_names(native)) {
            let Index { is_unique, is_constraint, .. } = *index;
            return Some(NewIndex {
                name: self.name(&index.name, "index", is_local),
                is_unique,
                is_constraint,
                definition,
            });
        }
        let positions =
            original.positions_in_copy(index.columns.iter().map(|(name, _)| name)).filter(|_| index.is_plain);
        let is_constraint = index.is_unique && ddl.has_unique_constraints();
        let part = |(position, (_, descends)): (&usize, &(String, bool))| {
            let direction = if *descends && !is_constraint { " DESC" } else { "" };
            Some(ddl.index_column(&copy.columns[*position], dialect)? + direction)
        };
        let parts = |positions: &Vec<usize>| positions.iter().zip(&index.columns).map(part).collect::<Option<Vec<_>>>();
        let Some((parts, positions)) = positions.as_ref().and_then(parts).zip(positions) else {
            self.missing.push(format!("the {}index {}", if index.is_unique { "unique " } else { "" }, index.name));
            return None;
        };
        let descends = index.columns.iter().any(|(_, descends)| *descends);
        if lists.contains(&positions) && !descends && (!index.is_unique || positions == copy.primary_key) {
            return None;
        }
        lists.extend((!descends).then_some(positions));
        Some(NewIndex {
            name: self.name(&index.name, if index.is_unique { "key" } else { "index" }, is_local),
            is_unique: index.is_unique,
            is_constraint,
            definition: format!("{}({})", if is_constraint { "UNIQUE " } else { "" }, parts.join(", ")),
        })
    }

    /// An error goes on from "since".
    fn foreign_key(&mut self, key: &ForeignKey, parent: &Parent) -> Result<String, String> {
        let Translator { original, copy, dialect, .. } = self.translator;
        let ddl = self.ddl();
        let own = original.positions_in_copy(&key.columns).ok_or("one of its columns is not copied")?;
        let own = Vec::from_iter(own.iter().map(|position| &copy.columns[*position]));
        let referred = &parent.columns;
        if !own.iter().zip(referred).all(|(own, referred)| ddl.can_refer(own, referred)) {
            return Err("its columns differ in type from those that they refer to".to_owned());
        }
        let mut clause = format!(
            "FOREIGN KEY ({}) REFERENCES {} ({})",
            column_list(dialect, own),
            dialect.table(&parent.id),
            column_list(dialect, referred)
        );
        let rules =
            [format!("ON DELETE {}", key.on_delete), format!("ON UPDATE {}", key.on_update), key.deferral.clone()];
        for rule in rules.iter().filter(|rule| !rule.is_empty() && !rule.ends_with("NO ACTION")) {
            if ddl.has_rule(rule) {
                clause = format!("{clause} {rule}");
            } else if !rule.ends_with("RESTRICT") {
                self.missing.push(format!("{rule} of the foreign key {}", key.name));
            }
        }
        Ok(clause)
    }
}
