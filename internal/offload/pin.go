package offload

// Pin allocates zeroed host memory that the device copies to and from at full speed.
func (d *Device) Pin(bytes int64) (*Pinned, error) {
	pinned, err := d.driver.Pin(bytes)
	if err == nil {
		clear(pinned.Bytes)
	}
	return pinned, err
}
