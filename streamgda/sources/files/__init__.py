"""What files of any format share: finding them, partitions, copies and schemas."""
