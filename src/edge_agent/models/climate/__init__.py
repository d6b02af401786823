"""Inside climate from the weather: a perceptron with one tanh layer, trained by Levenberg-Marquardt."""
