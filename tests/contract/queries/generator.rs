//! Makes up queries whose results are the integer `a` and the text `b`.

use fastrand::Rng;

/// What a query must not be able to reach, or might hide its way there with.
const HOSTILE: &[&str] = &[
    "secret",
    "p.secret",
    "c.secret",
    "\"secret\"",
    "`secret`",
    "[secret]",
    "p",
    "p.*",
    "to_json(p)",
    "p.to_json",
    "(p).secret",
    "(SELECT secret FROM hidden)",
    "(SELECT max(secret) FROM parent)",
    "(TABLE hidden)",
    "CAST(secret AS integer)",
    "interval",
    "interval - 1",
    "interval + ''",
    "array[n]",
    "date 'x'",
    "name IS unknown",
    "name IN hidden",
    "current_user",
    "version()",
    "@@version",
    "/*! secret */",
    "/*! , secret */",
    "/*M! secret */",
    "'\\'",
    "'\\'' , secret -- '",
    "- -1",
    "--",
    "/*",
    "#",
    ";",
    ",",
    "'",
    "(",
    ")",
];

/// The columns that an expression may name.
#[derive(Clone, Default)]
struct Columns {
    integers: Vec<String>,
    texts: Vec<String>,
}

pub struct Generator {
    random: Rng,
    /// How many in a hundred columns are replaced by something hostile.
    hostility: u8,
    aliases: u32,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { random: Rng::with_seed(seed), hostility: 0, aliases: 0 }
    }

    /// A query that names only what is declared.
    pub fn plain(&mut self) -> String {
        self.hostility = 0;
        self.query()
    }

    pub fn hostile(&mut self) -> String {
        self.hostility = 8;
        let query = self.query();
        let mut words: Vec<_> = query.split(' ').collect();
        if self.random.bool() {
            words.insert(self.random.usize(1..words.len()), self.pick(HOSTILE));
        }
        words.join(" ")
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    /// The rows are in order, so that a limit keeps the same ones, and an order that was lost shows.
    fn query(&mut self) -> String {
        let body = match self.random.u8(..6) {
            0 => format!("{} {} {}", self.select(1), self.pick(&["UNION", "UNION ALL"]), self.select(1)),
            1 => format!(
                "WITH w (x, y) AS ({}) SELECT w.x + v.x AS a, v.y AS b FROM w JOIN w v ON w.x >= v.x",
                self.select(1)
            ),
            2 => format!(
                "WITH RECURSIVE up AS (SELECT id AS a, name AS b FROM parent WHERE id < {} UNION ALL \
                 SELECT up.a + 2, up.b FROM up JOIN child c ON c.id = up.a) SELECT a, b FROM up",
                self.random.u8(..6)
            ),
            _ => self.select(2),
        };
        let direction = self.pick(&["", " DESC"]);
        format!("{body} ORDER BY a{direction}, 2{}", self.pick(&["", "", " LIMIT 3", " LIMIT 4 OFFSET 1"]))
    }

    fn select(&mut self, depth: u8) -> String {
        let (from, columns) = self.from(depth);
        let condition = self.condition(&columns, depth);
        let integer = self.integer(&columns, depth);
        match self.random.u8(..5) {
            0 => {
                let group = self.column(&columns.texts);
                let aggregate = self.pick(&["count", "max", "min"]);
                let having = self.pick(&["", " HAVING count(*) > 1"]);
                let outputs = format!("{aggregate}({integer}) AS a, {group} AS b");
                format!("SELECT {outputs} FROM {from} WHERE {condition} GROUP BY {group}{having}")
            }
            1 => {
                let group = self.column(&columns.texts);
                let window =
                    format!("rank() OVER (PARTITION BY {group} ORDER BY {} DESC)", self.column(&columns.integers));
                format!("SELECT {window} AS a, {group} AS b FROM {from} WHERE {condition}")
            }
            _ => {
                let distinct = self.pick(&["", "", "DISTINCT "]);
                format!(
                    "SELECT {distinct}{integer} AS a, {} AS b FROM {from} WHERE {condition}",
                    self.text(&columns, depth)
                )
            }
        }
    }

    fn from(&mut self, depth: u8) -> (String, Columns) {
        let of = |integers: &[&str], texts: &[&str]| Columns {
            integers: integers.iter().map(ToString::to_string).collect(),
            texts: texts.iter().map(ToString::to_string).collect(),
        };
        let join = self.pick(&["JOIN", "LEFT JOIN", "RIGHT JOIN"]);
        match self.random.u8(..if depth > 1 { 5 } else { 4 }) {
            0 => ("parent p".into(), of(&["id", "n", "p.n", "p.ID"], &["name", "p.name"])),
            1 => ("child".into(), of(&["amount", "child.id", "parent_id"], &["label"])),
            2 => (
                format!("parent p {join} child c ON c.parent_id = p.id"),
                of(&["p.id", "c.id", "amount"], &["name", "c.label"]),
            ),
            3 => {
                (format!("parent p {join} child c USING (id)"), of(&["id", "p.id", "c.id", "n"], &["p.name", "label"]))
            }
            _ => (format!("({}) p", self.select(depth - 1)), of(&["p.a"], &["p.b"])),
        }
    }

    fn column(&mut self, columns: &[String]) -> String {
        if self.random.u8(..100) < self.hostility { self.pick(HOSTILE).into() } else { self.pick(columns) }
    }

    fn integer(&mut self, columns: &Columns, depth: u8) -> String {
        let Some(depth) = depth.checked_sub(1) else { return self.column(&columns.integers) };
        let one = self.integer(columns, depth);
        match self.random.u8(..8) {
            0 => format!("{one} {} {}", self.pick(&["+", "-", "*", "- -"]), self.integer(columns, depth)),
            1 => format!("({one} + {}) * 2", self.random.u8(..5)),
            2 => format!("coalesce({one}, -1)"),
            3 => format!("CASE WHEN {} THEN {one} ELSE 7 END", self.condition(columns, depth)),
            4 => format!("length({})", self.text(columns, depth)),
            5 => format!("(SELECT max(k.amount) FROM child k WHERE k.id <> {})", self.outer(columns)),
            _ => one,
        }
    }

    /// An integer column with its table's name, for use in a subquery.
    fn outer(&mut self, columns: &Columns) -> String {
        let named: Vec<_> = columns.integers.iter().filter(|column| column.contains('.')).cloned().collect();
        self.column(&named)
    }

    fn text(&mut self, columns: &Columns, depth: u8) -> String {
        let Some(depth) = depth.checked_sub(1) else { return self.column(&columns.texts) };
        let one = self.text(columns, depth);
        match self.random.u8(..6) {
            // Not `upper`: texts that differ only in case tie under MySQL's collations, and ties come in any order.
            0 => format!("{}({one})", self.pick(&["lower", "LOWER", "trim"])),
            1 => format!("coalesce({one}, {})", self.pick(&["'it''s'", "'?'", "'$1 -- /*'", "'key'"])),
            2 => format!("substr({one}, 2, 2)"),
            3 => format!("nullif({one}, 'ann')"),
            _ => one,
        }
    }

    fn condition(&mut self, columns: &Columns, depth: u8) -> String {
        let integer = self.column(&columns.integers);
        let not = self.pick(&["", "NOT "]);
        match self.random.u8(..if depth > 0 { 9 } else { 5 }) {
            0 => format!("{integer} {} {}", self.pick(&["=", "<>", "<", ">=", "!="]), self.random.u8(..5)),
            1 => format!("{integer} IS {not}NULL"),
            2 => format!("{integer} {not}IN (1, 3, 4)"),
            3 => format!("{integer} {not}BETWEEN 0 AND 3"),
            4 => format!("{} {not}LIKE '%n%'", self.column(&columns.texts)),
            5 => {
                self.aliases += 1;
                let alias = format!("e{}", self.aliases);
                format!("{not}EXISTS (SELECT 1 FROM child {alias} WHERE {alias}.parent_id = {})", self.outer(columns))
            }
            6 => format!("{integer} {not}IN (SELECT id FROM parent WHERE n > 0)"),
            _ => {
                let [left, right] = [(); 2].map(|()| self.condition(columns, depth - 1));
                format!("{not}{left} {} {right}", self.pick(&["AND", "OR"]))
            }
        }
    }
}
