//! Draws a state machine from top to bottom, each state one row below the first that leads to it.

use std::collections::{HashMap, VecDeque};

use itertools::Itertools;
use maud::{Markup, html};

use crate::domain::plugin::manifest::Machine;

/// A larger one is only listed.
const MOST_STATES: usize = 30;
const ROW: usize = 84;
const HEIGHT: usize = 30;
const GAP: usize = 20;
/// At the right, for the edges that do not lead down a row.
const MARGIN: usize = 50;
const LETTER: usize = 8;
const LONGEST_NAME: usize = 24;

pub fn draw(column: &str, machine: &Machine) -> Markup {
    let edges = machine.edges.iter().map(|(from, to)| format!("{from} → {to}")).join(", ");
    let states =
        machine.initial.iter().chain(machine.edges.iter().flat_map(|(from, to)| [from, to])).unique().collect_vec();
    html! {
        figure {
            figcaption {
                code { (column) }
            }
            @if states.len() > MOST_STATES {
                p { (edges) }
            } @else { (drawing(machine, &states, &edges)) }
        }
    }
}

/// The rows of states, by a search in breadth from those in which a row starts.
fn rows<'a>(machine: &'a Machine, states: &[&'a String]) -> Vec<Vec<&'a String>> {
    let is_start =
        |state: &&String| machine.initial.contains(state) || machine.edges.iter().all(|(_, to)| to != *state);
    let mut queue: VecDeque<_> = states.iter().copied().filter(is_start).map(|state| (state, 0)).collect();
    let mut rows: Vec<Vec<&String>> = Vec::new();
    let is_new = |rows: &[Vec<&String>], state: &String| rows.iter().flatten().all(|placed| *placed != state);
    // A ring of states has no start, so any of them will do.
    while let Some((state, row)) =
        queue.pop_front().or_else(|| Some((*states.iter().find(|state| is_new(&rows, state))?, 0)))
    {
        if is_new(&rows, state) {
            rows.resize(rows.len().max(row + 1), Vec::new());
            rows[row].push(state);
            queue.extend(machine.edges.iter().filter(|(from, _)| from == state).map(|(_, to)| (to, row + 1)));
        }
    }
    rows
}

fn drawing(machine: &Machine, states: &[&String], edges: &str) -> Markup {
    let rows = rows(machine, states);
    let width = states.iter().map(|state| state.chars().count().min(LONGEST_NAME)).max().unwrap_or(0) * LETTER + 24;
    let (pitch, widest) = (width + GAP, rows.iter().map(Vec::len).max().unwrap_or(0));
    let mut tops = HashMap::new();
    for (row, states) in rows.iter().enumerate() {
        let first = (widest - states.len() + 1) * pitch / 2;
        tops.extend(states.iter().enumerate().map(|(place, &state)| (state, (first + place * pitch, row * ROW + 4))));
    }
    let path = |(from, to): &(String, String)| {
        let ((x1, y1), (x2, y2), bend) = (tops[from], tops[to], ROW / 3);
        let [right1, right2] = [x1, x2].map(|x| x + width / 2);
        match y2.cmp(&y1) {
            std::cmp::Ordering::Greater => {
                format!("M{x1} {} C{x1} {} {x2} {} {x2} {y2}", y1 + HEIGHT, y1 + HEIGHT + bend, y2 - bend)
            }
            std::cmp::Ordering::Equal if from != to => {
                let (bottom, [x1, x2]) = (y1 + HEIGHT, [x1 + 16, x2 - 16]);
                format!("M{x1} {bottom} C{x1} {below} {x2} {below} {x2} {bottom}", below = bottom + bend)
            }
            _ => format!(
                "M{right1} {} C{out} {} {out} {} {right2} {}",
                y1 + 22,
                y1 + 22,
                y2 + 8,
                y2 + 8,
                out = right1.max(right2) + MARGIN
            ),
        }
    };
    let (total_width, total_height) = (widest * pitch + MARGIN, rows.len() * ROW - ROW / 4);
    html! {
        svg.machine width=(total_width) viewBox={ "0 0 " (total_width) " " (total_height) } role="img" aria-label=(edges) {
            marker #arrow viewBox="0 0 8 8" refX="8" refY="4" markerWidth="7" markerHeight="7" orient="auto" {
                path d="M0 0L8 4L0 8z" {}
            }
            @for edge in &machine.edges {
                path.edge d=(path(edge)) marker-end="url(#arrow)" {}
            }
            @for &state in states {
                @let (x, y) = tops[state];
                rect.initial[machine.initial.contains(state)] x=(x - width / 2) y=(y) width=(width) height=(HEIGHT) rx="15" {
                    title { (state) }
                }
                text x=(x) y=(y + 20) { (state.chars().take(LONGEST_NAME).collect::<String>()) }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_state_gets_one_place_also_in_rings() {
        let edges = [("a", "b"), ("b", "a"), ("b", "b"), ("x", "y"), ("x", "z"), ("y", "z")];
        let machine = Machine { initial: Vec::new(), edges: edges.map(|(from, to)| (from.into(), to.into())).into() };
        let states = ["a", "b", "x", "y", "z"].map(String::from);
        assert_eq!(rows(&machine, &states.each_ref()), [vec!["x", "a"], vec!["y", "z", "b"]]);
        assert_eq!(draw("t.c", &machine).0.matches("class=\"edge\"").count(), edges.len());
    }
}
