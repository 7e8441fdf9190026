package verbs

// FallbackAtRest reports whether calls go straight to the device again, with nothing tracked and
// no helper running.
func FallbackAtRest(cq *CQ) bool {
	q := cq.driver.(*fallbackCQ)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.device.mu.RLock()
	defer q.device.mu.RUnlock()
	for _, qp := range q.device.qps {
		if qp.diverted.Load() {
			return false
		}
	}
	return q.gate.Load() == 0 && !q.helper.running && len(q.device.tracked) == 0
}
