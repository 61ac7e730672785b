//! Non-negative least squares on normal equations, by Murty's principal pivoting.
//!
//! The `nnls` library wants every equation kept, and gives no variances. Here the equations are summed as they come, and
//! the pivots that solve them also invert their matrix.

/// Added to the diagonal, as a part of it, so that unknowns that always occur together get a huge variance and no NaN.
const RIDGE: f64 = 1e-9;
/// Pivots for each unknown. Rounding could otherwise make the search cycle.
const MAX_PIVOTS: usize = 8;

#[derive(Clone, Copy, Debug, Default)]
pub struct Unknown {
    pub value: f64,
    /// Its variance, for equations whose weighted errors have a variance of 1.
    pub variance: f64,
}

/// Each row holds a row of XᵀWX, whose diagonal must be positive, and then its element of XᵀWy.
pub fn solve(mut rows: Vec<Vec<f64>>) -> Vec<Unknown> {
    let count = rows.len();
    for (index, row) in rows.iter_mut().enumerate() {
        row[index] *= 1.0 + RIDGE;
        row[count] = -row[count];
    }
    (0..count).for_each(|index| pivot(&mut rows, index));
    let variances = Vec::from_iter((0..count).map(|index| rows[index][index]));
    // The last column now has each free unknown's value, and the gradient of each that is held at zero.
    let mut is_free = vec![true; count];
    for _ in 0..MAX_PIVOTS * count {
        let Some(index) = rows.iter().position(|row| row[count] < 0.0) else { break };
        pivot(&mut rows, index);
        is_free[index] ^= true;
    }
    let value = |index: usize| if is_free[index] { rows[index][count].max(0.0) } else { 0.0 };
    (0..count).map(|index| Unknown { value: value(index), variance: variances[index] }).collect()
}

/// Exchanges unknown `index` and its gradient.
fn pivot(rows: &mut [Vec<f64>], index: usize) {
    let mut own = std::mem::take(&mut rows[index]);
    let inverse = own[index].recip();
    own.iter_mut().for_each(|cell| *cell *= -inverse);
    own[index] = inverse;
    for row in rows.iter_mut().filter(|row| !row.is_empty()) {
        let factor = std::mem::take(&mut row[index]);
        row.iter_mut().zip(&own).for_each(|(cell, own)| *cell += factor * own);
    }
    rows[index] = own;
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_variances_are_the_diagonal_of_the_inverse() {
        let solved = solve(vec![vec![2.0, 1.0, 4.0], vec![1.0, 3.0, 7.0]]);
        let figures = [solved[0].value, solved[1].value, solved[0].variance, solved[1].variance];
        assert!(
            figures.iter().zip([1.0, 2.0, 0.6, 0.4]).all(|(found, right)| (found - right).abs() < 1e-6),
            "{solved:?}"
        );
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn no_allowed_step_lowers_the_error(equations in prop::collection::vec(prop::array::uniform6(0.1..9.0), 8..30)) {
            let sum = |row: usize, column: usize| equations.iter().map(|terms: &[f64; 6]| terms[row] * terms[column]).sum();
            let solved = solve((0..5).map(|row| (0..6).map(|column| sum(row, column)).collect()).collect());
            for (index, unknown) in solved.iter().enumerate() {
                let error = |terms: &[f64; 6]| solved.iter().zip(terms).map(|(it, x)| it.value * x).sum::<f64>() - terms[5];
                let gradient: f64 = equations.iter().map(|terms| terms[index] * error(terms)).sum();
                prop_assert!(unknown.value >= 0.0 && gradient > -1e-4 && (unknown.value == 0.0 || gradient < 1e-4));
            }
        }
    }
}
