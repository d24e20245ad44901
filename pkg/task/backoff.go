package task

import (
	"time"

	"github.com/cenkalti/backoff/v4"
)

// Backoff returns retry delays that double from first to last, and never end. Each
// is off by up to a quarter, so that the nodes of a cloud do not retry in step.
func Backoff(first, last time.Duration) backoff.BackOff {
	return backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(first), backoff.WithMaxInterval(last), backoff.WithMultiplier(2),
		backoff.WithRandomizationFactor(0.25), backoff.WithMaxElapsedTime(0))
}
