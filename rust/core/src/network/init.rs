//! Starting weights (Glorot and Bengio 2010; He, Zhang, Ren and Sun 2015).

use rand::RngExt;
use rand_distr::StandardNormal;
use serde::Deserialize;

use super::activation::Activation;
use super::{Layer, Network};
use crate::random::Key;

/// What [`Init::Auto`] multiplies the output weights by, so that little noise has to be unlearnt.
const QUIET_OUTPUT: f32 = 0.25;

/// The distribution of a layer's starting weights.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
pub enum Init {
    /// He before a ReLU, else Glorot, with the changes that [`Start::draw`] describes.
    Auto,
    /// Normal with variance 2 / (inputs + outputs).
    Glorot,
    /// Normal with variance 1 / inputs.
    GlorotFanIn,
    /// Normal with variance 2 / inputs.
    He,
    /// Uniform in a range.
    Uniform,
}

/// How to draw a genome.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Start {
    /// The weights' distribution.
    pub init: Init,
    /// The limits of [`Init::Uniform`].
    pub range: (f32, f32),
    /// The outputs that the last layer's biases start at. Without them, those biases are zero.
    pub output_means: Option<Vec<f32>>,
}

impl Start {
    /// The standard deviation of the weights of layer `index`.
    pub fn deviation(&self, network: &Network, index: usize) -> f32 {
        let Layer { inputs, outputs, activation, .. } = network.layers[index];
        let (he, glorot) = ((2.0 / inputs as f32).sqrt(), (2.0 / (inputs + outputs) as f32).sqrt());
        let hidden = index + 1 < network.layers.len();
        match (self.init, activation) {
            (Init::He, _) | (Init::Auto, Activation::Relu | Activation::LeakyRelu) => he,
            (Init::Auto, Activation::Logistic) if hidden => activation.unit() * glorot,
            (Init::Glorot | Init::Auto, _) => glorot,
            (Init::GlorotFanIn, _) => (1.0 / inputs as f32).sqrt(),
            (Init::Uniform, _) => (self.range.1 - self.range.0) / 12f32.sqrt(),
        }
    }

    /// Fills a genome.
    ///
    /// Under [`Init::Auto`], a hidden logistic layer starts four times as wide as Glorot's, and
    /// the biases of the layer above cancel its mean output of one half. Otherwise a deep logistic
    /// network starts with no signal at its top. ReLUs come in opposite pairs, and the output layer
    /// starts narrow.
    pub fn draw(&self, network: &Network, key: Key, genome: &mut [f32]) {
        let mut rng = key.rng();
        for (index, layer) in network.layers.iter().enumerate() {
            let quiet = self.init == Init::Auto && index + 1 == network.layers.len();
            let deviation = self.deviation(network, index) * if quiet { QUIET_OUTPUT } else { 1.0 };
            genome[layer.genes()].fill_with(|| match self.init {
                Init::Uniform => self.range.0 + (self.range.1 - self.range.0) * rng.random::<f32>(),
                _ => deviation * rng.sample::<f32, _>(StandardNormal),
            });
            let below = index.checked_sub(1).map(|below| network.layers[below].activation);
            if self.init == Init::Auto {
                mirror(layer, below, genome);
            }
            let cancel = self.init == Init::Auto
                && matches!(below, Some(Activation::Logistic | Activation::Step));
            let means = self.output_means.as_ref().filter(|_| index + 1 == network.layers.len());
            for output in 0..layer.outputs {
                let mut bias = means.map_or(0.0, |means| layer.activation.net_for(means[output]));
                if cancel {
                    bias -= 0.5
                        * (0..layer.inputs)
                            .map(|input| genome[layer.gene(input, output)])
                            .sum::<f32>();
                }
                genome[layer.gene(layer.inputs, output)] = bias;
            }
        }
    }
}

/// Pairs each ReLU with its negative, in this layer and in what it reads from the one below.
///
/// Since relu(x) - relu(-x) = x, the network starts as a linear map (Balduzzi and others, 2017).
fn mirror(layer: &Layer, below: Option<Activation>, genome: &mut [f32]) {
    let half = |activation, width: usize| match activation {
        Some(Activation::Relu | Activation::LeakyRelu) => width / 2,
        _ => 0,
    };
    let (inputs, outputs) =
        (half(below, layer.inputs), half(Some(layer.activation), layer.outputs));
    for (input, output) in
        (0..inputs).flat_map(|input| (0..layer.outputs).map(move |output| (input, output)))
    {
        genome[layer.gene(inputs + input, output)] = -genome[layer.gene(input, output)];
    }
    for (input, output) in
        (0..layer.inputs).flat_map(|input| (0..outputs).map(move |output| (input, output)))
    {
        genome[layer.gene(input, outputs + output)] = -genome[layer.gene(input, output)];
    }
}
