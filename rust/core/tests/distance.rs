//! The anomaly score and the noise of a detector, against plain twins.

mod common;

use common::*;
use evoae_core::compute::grid::Grid;
use evoae_core::compute::products::Precision;
use evoae_core::compute::threads::Stop;
use evoae_core::network::Network;
use evoae_core::network::activation::Activation::{Linear, Tanh};
use evoae_core::network::distance::{Distance, Limits, joint_width};
use evoae_core::network::infer::{Gaps, Inference, Report};
use evoae_core::network::rows::{Matrix, Noise};
use evoae_core::network::scaling::Scaling;
use evoae_core::network::weights::Weights;
use evoae_core::random::Key;
use proptest::prelude::*;

const LIMIT: f32 = 0.8;

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn scores_agree_with_a_plain_twin(
        (rows, features, code) in (1..150_usize, 1..20_usize, 1..70_usize),
        (window, rank, seed) in (1..4_usize, 1..90_usize, any::<u64>()),
    ) {
        let (inputs, width) = (window * features, joint_width(code, window * features, window));
        let network = Network::new(&[inputs, code, inputs], &[Tanh, Linear]).unwrap();
        let [genome, given, centre, scales, whitening] =
            [network.genes(), rows * inputs, width, width, width * rank]
                .map(|count| values(count, 1.0, seed ^ count as u64));
        let surprise: Vec<f32> = (0..inputs).map(|input| (input % 2 * 7) as f32).collect();
        let (low, high) = (vec![-LIMIT; inputs], vec![LIMIT; inputs]);
        let limits = Limits { low, high, surprise: surprise.clone() };
        let weights: Vec<f32> = scales.iter().map(|scale| -scale.abs()).collect();
        let matrix = Matrix { values: &whitening, columns: rank };
        let distance = Distance::new(window, limits, centre.clone(), weights.clone(), matrix).unwrap();
        let (mut packed, mut scores) = (Weights::default(), vec![0.0; rows]);
        packed.pack(&network, &genome, Precision::Float32);
        let inference = Inference {
            layers: &network.layers,
            factors: packed.layers(),
            depth: 2,
            scaling: &Scaling::new(inputs, vec![], vec![0.0; inputs], vec![1.0; inputs]).unwrap(),
            gaps: &Gaps::Refused,
            report: Report::Score(&distance),
        };
        inference.run(Matrix { values: &given, columns: inputs }, &Stop::default(), &mut scores).unwrap();

        for (row, score) in given.chunks(inputs).zip(scores) {
            let shown: Vec<f32> = row.iter().map(|value| value.clamp(-LIMIT, LIMIT)).collect();
            let (mut joint, mut wanted) = (Vec::new(), 0.0);
            let mut residual = forward(&network, &widened(&genome), &shown, |layer, _, _, out| {
                joint.extend((layer == 0).then_some(out));
                out
            });
            for input in 0..inputs {
                residual[input] -= f64::from(if surprise[input] == 0.0 { row[input] } else { shown[input] });
                wanted += f64::from(surprise[input] * f32::from(row[input] != shown[input]));
            }
            let mean = |feature, power| {
                residual.iter().skip(feature).step_by(features).map(|r| r.powi(power)).sum::<f64>() / window as f64
            };
            joint.extend((0..features).map(|feature| mean(feature, 1)));
            joint.extend((0..features).map(|feature| mean(feature, 2).sqrt()));
            let centred = |place: usize| joint[place] - f64::from(centre[place]);
            for column in 0..rank {
                let term = |place| centred(place) * f64::from(whitening[place * rank + column]);
                wanted += (0..width).map(term).sum::<f64>().powi(2);
            }
            wanted -= (0..width).map(|place| f64::from(weights[place]) * centred(place).powi(2)).sum::<f64>();
            assert_close(score.into(), wanted, 1e-3);
        }
    }
}

#[test]
fn noise_reaches_its_share_and_swaps_within_a_column() {
    let (rows, columns) = (250, 19);
    for noise in [Noise::Swap, Noise::Mask] {
        let mut grid = Grid::default();
        let own = |row: usize, column: usize| (1 + row * columns + column) as f32;
        grid.fill(rows, columns, |row, values| {
            values.iter_mut().enumerate().for_each(|(column, value)| *value = own(row, column));
        });
        noise.corrupt(0.2, Key::default().at(3), &mut grid);
        let changed: Vec<(usize, usize)> = pairs(rows, columns)
            .filter(|&(row, column)| grid.row(row)[column] != own(row, column))
            .map(|(row, column)| (grid.row(row)[column] as usize, column))
            .collect();
        assert!((850..1050).contains(&changed.len()));
        if noise == Noise::Mask {
            assert!(changed.iter().all(|&(value, _)| value == 0));
            continue;
        }
        assert!(changed.iter().all(|&(value, column)| (value - 1) % columns == column));
        let early = changed.iter().filter(|&&(value, _)| value < rows * columns / 2).count();
        assert!((400..550).contains(&early));
    }
}
