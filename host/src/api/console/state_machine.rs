//! Draws a state machine from top to bottom, each state one row below the first that leads to it.

use std::collections::{HashMap, VecDeque};

use itertools::Itertools;
use maud::{Markup, html};

use crate::domain::plugin::manifest::Machine;

/// A machine with more states is not drawn: its edges are listed.
const MAX_STATES: usize = 30;
const ROW_PITCH: usize = 84;
const BOX_HEIGHT: usize = 30;
const GAP: usize = 20;
/// The space at the right, for the edges that do not lead down a row.
const MARGIN: usize = 50;
const LETTER_WIDTH: usize = 8;
const LONGEST_NAME: usize = 24;

pub fn draw(column: &str, machine: &Machine) -> Markup {
    let edges = machine.edges.iter().map(|(from, to)| format!("{from} → {to}")).join(", ");
    let endpoints = machine.edges.iter().flat_map(|(from, to)| [from, to]);
    let states = machine.initial.iter().chain(endpoints).unique().collect_vec();
    html! {
        figure {
            figcaption {
                code { (column) }
            }
            @if states.len() > MAX_STATES {
                p { (edges) }
            } @else {
                (drawing(machine, &states, &edges))
            }
        }
    }
}

/// Arranges the states in rows, by a breadth-first search from those that are initial or that no edge leads to.
fn rows<'a>(machine: &'a Machine, states: &[&'a String]) -> Vec<Vec<&'a String>> {
    let is_start =
        |state: &&String| machine.initial.contains(state) || machine.edges.iter().all(|(_, to)| to != *state);
    let mut queue: VecDeque<_> = states.iter().copied().filter(is_start).map(|state| (state, 0)).collect();
    let mut rows: Vec<Vec<&String>> = Vec::new();
    let is_new = |rows: &[Vec<&String>], state: &String| rows.iter().flatten().all(|placed| *placed != state);
    loop {
        // A cycle of states has no start, so any of them will do.
        let any_unplaced = || states.iter().find(|state| is_new(&rows, state)).map(|&state| (state, 0));
        let Some((state, row)) = queue.pop_front().or_else(any_unplaced) else { break };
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
    let longest_name = states.iter().map(|state| state.chars().count().min(LONGEST_NAME)).max().unwrap_or(0);
    let width = longest_name * LETTER_WIDTH + 24;
    let pitch = width + GAP;
    let widest = rows.iter().map(Vec::len).max().unwrap_or(0);

    // Each state's box is placed by the middle of its top side.
    let mut tops = HashMap::new();
    for (row, states) in rows.iter().enumerate() {
        let first = (widest - states.len() + 1) * pitch / 2;
        for (place, &state) in states.iter().enumerate() {
            tops.insert(state, (first + place * pitch, row * ROW_PITCH + 4));
        }
    }

    let path = |(from, to): &(String, String)| edge_path(tops[from], tops[to], width);
    let total_width = widest * pitch + MARGIN;
    let total_height = rows.len() * ROW_PITCH - ROW_PITCH / 4;
    html! {
        svg.machine
            width=(total_width)
            viewBox={ "0 0 " (total_width) " " (total_height) }
            role="img"
            aria-label=(edges)
        {
            marker #arrow viewBox="0 0 8 8" refX="8" refY="4" markerWidth="7" markerHeight="7" orient="auto" {
                path d="M0 0L8 4L0 8z" {}
            }
            @for edge in &machine.edges {
                path.edge d=(path(edge)) marker-end="url(#arrow)" {}
            }
            @for &state in states {
                @let (x, y) = tops[state];
                @let is_initial = machine.initial.contains(state);
                rect.initial[is_initial] x=(x - width / 2) y=(y) width=(width) height=(BOX_HEIGHT) rx="15" {
                    title { (state) }
                }
                text x=(x) y=(y + 20) { (state.chars().take(LONGEST_NAME).collect::<String>()) }
            }
        }
    }
}

/// The SVG path of an edge between two boxes of this `width`, each given by the middle of its top side.
fn edge_path((x1, y1): (usize, usize), (x2, y2): (usize, usize), width: usize) -> String {
    let bend = ROW_PITCH / 3;
    let bottom = y1 + BOX_HEIGHT;
    let below = bottom + bend;
    if y2 > y1 {
        // An edge to a lower row goes from bottom to top.
        let above = y2 - bend;
        format!("M{x1} {bottom} C{x1} {below} {x2} {above} {x2} {y2}")
    } else if y2 == y1 && x2 != x1 {
        // An edge within a row passes below it.
        let start = x1 + 16;
        let end = x2 - 16;
        format!("M{start} {bottom} C{start} {below} {end} {below} {end} {bottom}")
    } else {
        // An edge to a higher row, or to the same state, curves out at the right.
        let right1 = x1 + width / 2;
        let right2 = x2 + width / 2;
        let out = right1.max(right2) + MARGIN;
        let start = y1 + 22;
        let end = y2 + 8;
        format!("M{right1} {start} C{out} {start} {out} {end} {right2} {end}")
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
