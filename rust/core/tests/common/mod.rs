//! Plain twins in f64, and builders of test input.
#![allow(dead_code)]

use evoae_core::compute::grid::Grid;
use evoae_core::network::Network;
use evoae_core::network::activation::Activation::{self, *};
use evoae_core::network::loss::Loss;
use evoae_core::random::{Key, Purpose};
use proptest::test_runner::{Config, RngSeed};
use rand::RngExt;
use serde_json::{Value, json};

pub const PHI: [f32; 4] = [-0.001, -0.133, 0.54, 0.226];
pub const ACTIVATIONS: [Activation; 7] = [Linear, Relu, LeakyRelu, Logistic, Tanh, Step, Softmax];

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
}

/// Settings for each method that takes any network.
pub fn methods() -> [Value; 3] {
    [
        json!({"ssga": {
            "population": 10, "parents": 7, "pairs": 2, "crossover": "mmx", "phi": PHI, "alpha": 0,
            "selection": "sus", "tournament_size": 2, "tournament_probability": 1, "replacement": "elitist",
            "mutation": "gaussian", "mutation_rate": 0.01, "mutation_scale": 0.1,
        }}),
        json!({"genewise": {"parents": 3, "phi": PHI}}),
        json!({"gradient": {
            "rule": "adam", "momentum": 0.9, "learning_rate": 0.01, "schedule": "linear", "dropconnect": 0.1,
            "warm_up": 0.1, "weight_decay": 0.1,
        }}),
    ]
}

/// Those of `methods` that can take few-level weights, with this many levels.
pub fn with_levels(count: u8) -> [Value; 2] {
    let [_, mut genewise, mut adam] = methods();
    genewise["genewise"]["weight_levels"] = json!(count);
    adam["gradient"]["weight_levels"] = json!(count);
    [genewise, adam]
}

/// A run's settings, with noise and dropout.
pub fn settings(method: Value) -> Value {
    json!({
        "seed": 0, "loss": "mse", "start": {"init": "auto", "range": [-1, 1]}, "batch_size": 32, "batch_generations": 3,
        "disturbance": {"noise": 0.1, "noise_kind": "gaussian", "dropout": [0.1]},
        "precision": "int8", "stopping": {"generations": 1000}, "method": method,
    })
}

/// Values in (-1, 1), of which about `density` are not zero.
pub fn values(count: usize, density: f64, seed: u64) -> Vec<f32> {
    let mut rng = Key::new(seed, Purpose::Start).rng();
    (0..count)
        .map(|_| if rng.random_bool(density) { rng.random_range(-1.0..1.0) } else { 0.0 })
        .collect()
}

/// A grid of [`values`].
pub fn grid(rows: usize, columns: usize, density: f64, seed: u64) -> Grid {
    let (values, mut grid) = (values(rows * columns, density, seed), Grid::default());
    grid.fill(rows, columns, |index, row| {
        row.copy_from_slice(&values[index * columns..][..columns])
    });
    grid
}

/// Every place in a matrix.
pub fn pairs(rows: usize, columns: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..rows).flat_map(move |row| (0..columns).map(move |column| (row, column)))
}

/// An activation of one value; `relaxed` makes a step a ramp. Softmax takes log-odds.
pub fn activate(activation: Activation, net: f64, relaxed: bool) -> f64 {
    match activation {
        Linear => net,
        Relu => net.max(0.0),
        LeakyRelu => net.max(0.01 * net),
        Logistic | Softmax => 1.0 / (1.0 + (-net).exp()),
        Tanh => net.tanh(),
        Step if relaxed => (0.5 * net + 0.5).clamp(0.0, 1.0),
        Step => f64::from(net > 0.0),
    }
}

/// One row through a network. `adjust` may change each output, given its layer, place and net input.
pub fn forward(
    network: &Network,
    genome: &[f64],
    row: &[f32],
    mut adjust: impl FnMut(usize, usize, f64, f64) -> f64,
) -> Vec<f64> {
    let mut signal: Vec<f64> = row.iter().map(|&value| value.into()).collect();
    for (index, layer) in network.layers.iter().enumerate() {
        signal.push(1.0);
        let net = |output| {
            signal
                .iter()
                .enumerate()
                .map(|(input, x)| x * genome[layer.gene(input, output)])
                .sum::<f64>()
        };
        let nets: Vec<f64> = (0..layer.outputs).map(net).collect();
        let total: f64 = nets.iter().map(|net| net.exp()).sum();
        let out = |net: f64| {
            if layer.activation == Softmax {
                net.exp() / total
            } else {
                activate(layer.activation, net, false)
            }
        };
        signal = nets
            .iter()
            .enumerate()
            .map(|(place, &net)| adjust(index, place, net, out(net)))
            .collect();
    }
    signal
}

pub fn loss_of(loss: Loss, activation: Activation, out: f64, target: f64) -> f64 {
    match loss {
        Loss::Mse => (out - target).powi(2),
        Loss::L1 => (out - target).abs(),
        Loss::CrossEntropy if activation == Softmax => -target * out.ln(),
        Loss::CrossEntropy => -target * out.ln() - (1.0 - target) * (1.0 - out).ln(),
    }
}

pub fn widened(values: &[f32]) -> Vec<f64> {
    values.iter().map(|&value| value.into()).collect()
}

#[track_caller]
pub fn assert_close(found: f64, wanted: f64, tolerance: f64) {
    assert!((found - wanted).abs() <= tolerance * (1.0 + wanted.abs()), "{found} is not {wanted}");
}
