//! Random calls, each carried out on the model one row at a time.

use std::cmp::Ordering;

use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Value, json};

use super::{
    COLUMNS, Case, KEY, Model, Row, by_column,
    filter::{Context, Filter, Operand, random_cell},
    spell,
};
use crate::mirror::{int, select, series};

/// Rows whose keys often repeat.
fn random_rows(random: &mut Rng) -> Vec<Row> {
    let row = |random: &mut Rng| {
        std::array::from_fn(|column| if KEY.contains(&column) { Some(random.i64(0..3)) } else { random_cell(random) })
    };
    (0..random.usize(0..7)).map(|_| row(random)).collect()
}

fn all_series(rows: &[Row], columns: impl IntoIterator<Item = usize>) -> Value {
    columns
        .into_iter()
        .map(|column| series(COLUMNS[column], rows.iter().map(|row| spell(column, row[column]))))
        .collect()
}

fn flags(call: Value, answer: Vec<bool>) -> Case {
    Case { call, answer: answer.into(), ordered: true }
}

/// An assignment to one column.
struct Change {
    column: usize,
    adds: bool,
    operand: Operand,
}

impl Change {
    fn random(random: &mut Rng, inputs: Option<usize>) -> Self {
        // `tag` is narrower than `part`, so it cannot be set from it.
        let column = random.usize(2..6);
        let adds = random.bool();
        let operand = match Operand::random(random, column, inputs, false) {
            Operand::Column(_) if column == 4 || adds => Operand::Value(Some(1)),
            operand => operand,
        };
        Self { column, adds: adds && column < 4, operand }
    }

    fn apply(&self, row: &mut Row, input: usize) {
        let value = self.operand.value(Context { table: &[], row, outer: row, input });
        row[self.column] = if self.adds { row[self.column].zip(value).map(|(a, b)| a + b) } else { value };
    }

    fn to_json(&self) -> Value {
        let kind = if self.adds { "Add" } else { "To" };
        json!([{"column": COLUMNS[self.column], "change": {kind: self.operand.to_json(self.column)}}])
    }
}

impl Model {
    pub fn step(&mut self, random: &mut Rng) -> Case {
        match random.u32(0..16) {
            0..3 => self.select(random),
            3 => self.aggregate(random),
            4..7 => self.insert(random),
            7..9 => self.upsert(random),
            9..12 => self.change_if(random),
            12..14 => self.change_where(random),
            14 => self.swap(random),
            _ => self.claim_or_get(random),
        }
    }

    fn find(&self, like: &Row) -> Option<usize> {
        self.rows.iter().position(|row| row[..2] == like[..2])
    }

    fn matching(&self, filter: &Filter) -> Vec<Row> {
        self.rows.iter().filter(|row| filter.holds(&self.rows, row, 0)).copied().collect()
    }

    fn select(&self, random: &mut Rng) -> Case {
        let filter = Filter::random(random, None);
        let columns = (0..random.usize(0..3)).map(|_| random.usize(2..6)).chain(KEY).collect_vec();
        let order = columns.into_iter().map(|column| (column, random.bool())).collect_vec();
        let compare = |a: &Row, b: &Row| {
            let by = |&(column, descending): &(usize, bool)| match (a[column], b[column]) {
                (Some(a), Some(b)) if descending => b.cmp(&a),
                (a, b) => (a.is_none(), a).cmp(&(b.is_none(), b)),
            };
            order.iter().map(by).fold(Ordering::Equal, Ordering::then)
        };
        let group = random.bool().then(|| random.usize(..6));
        let after = random_rows(random).pop().filter(|_| random.bool());
        let limit = random.usize(0..12);

        let mut rows = self.matching(&filter);
        rows.sort_by(compare);
        let firsts = rows
            .into_iter()
            .enumerate()
            .unique_by(|(index, row)| group.map_or(Some(*index as i64), |column| row[column]))
            .map(|(_, row)| row);
        let rows =
            firsts.filter(|row| after.is_none_or(|after| compare(row, &after).is_gt())).take(limit).collect_vec();
        let lock = group.is_none() && random.bool();
        let order_terms = order
            .iter()
            .map(|&(column, descending)| json!({"column": COLUMNS[column], "descending": descending}))
            .collect::<Value>();
        let after_values = after
            .iter()
            .flat_map(|after| order.iter().map(|&(column, _)| spell(column, after[column])))
            .collect::<Value>();
        let more = json!({
            "filter": filter.terms(),
            "limit": limit,
            "first_per": Vec::from_iter(group.map(|column| COLUMNS[column])),
            "lock": lock,
            "order": order_terms,
            "after": after_values,
        });
        Case { call: select("item", &COLUMNS, more), answer: by_column(&rows, 0..6), ordered: true }
    }

    fn aggregate(&self, random: &mut Rng) -> Case {
        let filter = Filter::random(random, None);
        let group = random.bool().then(|| random.usize(..6));
        let of = random.usize(..6);
        let rows = self.matching(&filter);
        let groups = group.map_or_else(
            || vec![rows.clone()],
            |column| rows.iter().copied().into_group_map_by(|row| row[column]).into_values().collect(),
        );
        let each = |value: &dyn Fn(&[Row]) -> Value| groups.iter().map(|rows| value(rows)).collect::<Value>();
        let mut answer = vec![
            each(&|rows| int(rows.len() as i64)),
            each(&|rows| spell(2, rows.iter().filter_map(|row| row[2]).sum1())),
            each(&|rows| spell(of, rows.iter().filter_map(|row| row[of]).min())),
            each(&|rows| spell(of, rows.iter().filter_map(|row| row[of]).max())),
        ];
        let mut outputs =
            vec![json!("Count"), json!({"Sum": "n"}), json!({"Min": COLUMNS[of]}), json!({"Max": COLUMNS[of]})];
        answer.extend(group.map(|column| each(&|rows| spell(column, rows[0][column]))));
        outputs.extend(group.map(|column| json!({"Column": COLUMNS[column]})));
        Case {
            call: select("item", &[], json!({"filter": filter.terms(), "outputs": outputs})),
            answer: answer.into(),
            ordered: false,
        }
    }

    fn insert(&mut self, random: &mut Rng) -> Case {
        let rows = random_rows(random);
        let before = self.rows.len();
        for row in &rows {
            if self.find(row).is_none() {
                self.rows.push(*row);
            }
        }
        let call = json!({
            "Insert": {
                "table": "item",
                "rows": all_series(&rows, 0..6),
                "ignore_conflicts": true,
                "returning": COLUMNS,
            },
        });
        Case { call, answer: by_column(&self.rows[before..], 0..6), ordered: false }
    }

    fn upsert(&mut self, random: &mut Rng) -> Case {
        let version = random.choice([3, 5]).unwrap();
        let rows = random_rows(random).into_iter().filter(|row| row[version].is_some()).collect_vec();
        let apply = |row: &Row| {
            match self.find(row) {
                Some(index) if self.rows[index][version] > row[version] => return false,
                Some(index) => self.rows[index] = *row,
                None => self.rows.push(*row),
            }
            true
        };
        flags(json!({"Upsert": ["item", all_series(&rows, 0..6), COLUMNS[version]]}), rows.iter().map(apply).collect())
    }

    fn change_if(&mut self, random: &mut Rng) -> Case {
        let keys = random_rows(random);
        let filter = Filter::random(random, Some(keys.len()));
        let change = (random.u32(0..4) > 0).then(|| Change::random(random, Some(keys.len())));
        let apply = |(input, key): (usize, &Row)| {
            let found = self.find(key).filter(|&index| filter.holds(&self.rows, &self.rows[index], input));
            match (found, &change) {
                (Some(index), Some(change)) => change.apply(&mut self.rows[index], input),
                (Some(index), None) => _ = self.rows.remove(index),
                (None, _) => {}
            }
            found.is_some()
        };
        let answer = keys.iter().enumerate().map(apply).collect();
        let set = change.as_ref().map(Change::to_json);
        let body = json!({"table": "item", "key": all_series(&keys, KEY), "condition": filter.terms(), "set": set});
        let operation = if change.is_some() { "UpdateIf" } else { "DeleteIf" };
        flags(json!({ operation: body }), answer)
    }

    /// Updates or deletes the rows that match a filter, which sees the table as it was before the call.
    fn change_where(&mut self, random: &mut Rng) -> Case {
        let filter = Filter::random(random, None);
        let change = (random.u32(0..4) > 0).then(|| Change::random(random, None));
        let mut rows = self.matching(&filter);
        self.rows.retain(|row| !rows.contains(row));
        if let Some(change) = &change {
            rows.iter_mut().for_each(|row| change.apply(row, 0));
            self.rows.extend(&rows);
        }
        // Which rows a lower limit would leave out is not set.
        let limit = random.bool().then_some(rows.len());
        let set = change.as_ref().map(Change::to_json);
        let body = json!({"table": "item", "filter": filter.terms(), "set": set, "limit": limit, "returning": COLUMNS});
        let operation = if change.is_some() { "UpdateWhere" } else { "DeleteWhere" };
        Case { call: json!({ operation: body }), answer: by_column(&rows, 0..6), ordered: false }
    }

    fn swap(&mut self, random: &mut Rng) -> Case {
        let text = |random: &mut Rng| random.choice([None, Some("x"), Some("y")]).unwrap();
        let swaps =
            (0..random.usize(0..8)).map(|_| (random.u32(0..3).to_string(), text(random), text(random))).collect_vec();
        let apply = |(key, expected, new): &(String, Option<&str>, Option<&str>)| {
            let matches = self.state.get(key).map(String::as_str) == *expected;
            match new {
                Some(new) if matches => _ = self.state.insert(key.clone(), (*new).to_owned()),
                None if matches => _ = self.state.remove(key),
                _ => {}
            }
            matches
        };
        let call = swaps
            .iter()
            .map(|(key, expected, new)| json!({"key": key, "expected": expected, "new": new}))
            .collect::<Value>();
        flags(json!({ "Swap": call }), swaps.iter().map(apply).collect())
    }

    fn claim_or_get(&mut self, random: &mut Rng) -> Case {
        if random.bool() {
            let keys = ["0", "1", "2", "1"];
            return Case {
                call: json!({ "Get": keys }),
                answer: json!(keys.map(|key| self.state.get(key))),
                ordered: true,
            };
        }
        let keys = (0..random.usize(0..5)).map(|_| random.u32(0..60).to_string()).collect_vec();
        flags(json!({ "Claim": keys }), keys.iter().map(|key| self.claimed.insert(key.clone())).collect())
    }
}
