//! The columns and order of a link, as both kinds of set store them.

use longshore_model::key::SortKey;
use longshore_model::{Blocks, Coding, Column, Meaning, NativeType, Result, Schema, SchemaRef};
use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub columns: Vec<StoredColumn>,
    pub primary_key: Vec<String>,
    pub sorted_by: Vec<Key>,
    /// Set where its one column holds blocks: their coding, and what is in them.
    pub blocks: Option<(Coding, Box<Self>)>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredColumn {
    pub name: String,
    #[serde(rename = "type")]
    pub data_type: String,
    pub nullable: bool,
    /// A kind of database, and the type there.
    native: Option<(String, String)>,
    untyped: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Key {
    column: String,
    descending: bool,
    nulls_last: bool,
    caseless: bool,
    ebcdic: bool,
}

impl Shape {
    pub fn of(schema: &Schema, sorted_by: &[SortKey]) -> Self {
        let column = |column: &Column| StoredColumn {
            name: column.name.clone(),
            data_type: column.data_type.to_string(),
            nullable: column.nullable,
            native: column.native.clone().map(|native| (native.dialect, native.sql)),
            untyped: column.is_untyped,
        };
        let key = |SortKey { column, descending, nulls_last, caseless, ebcdic }| Key {
            column,
            descending,
            nulls_last,
            caseless,
            ebcdic,
        };
        Self {
            columns: schema.columns().iter().map(column).collect(),
            primary_key: schema.primary_key().iter().map(|at| schema.columns()[*at].name.clone()).collect(),
            sorted_by: sorted_by.iter().cloned().map(key).collect(),
            blocks: schema
                .blocks()
                .map(|blocks| (blocks.coding, Box::new(Self::of(&blocks.schema, &blocks.sorted_by)))),
        }
    }

    pub fn schema(&self) -> Result<SchemaRef> {
        if let Some((coding, inside)) = &self.blocks {
            return Schema::of_blocks(Blocks {
                coding: *coding,
                schema: inside.schema()?,
                sorted_by: inside.sort_keys(),
            });
        }
        let column = |own: &StoredColumn| {
            let native = own.native.clone().map(|(dialect, sql)| NativeType { dialect, sql });
            Ok(Column {
                meaning: native.as_ref().and_then(|native| Meaning::of_type(&native.sql)),
                native,
                is_untyped: own.untyped,
                ..Column::new(&own.name, own.data_type.parse()?).with_nullable(own.nullable)
            })
        };
        let plain = Schema::new(self.columns.iter().map(column).collect::<Result<_>>()?)?;
        Schema::with_key(plain.columns().to_vec(), plain.positions(&self.primary_key)?)
    }

    pub fn sort_keys(&self) -> Vec<SortKey> {
        let key = |Key { column, descending, nulls_last, caseless, ebcdic }| SortKey {
            column,
            descending,
            nulls_last,
            caseless,
            ebcdic,
        };
        self.sorted_by.iter().cloned().map(key).collect()
    }
}
