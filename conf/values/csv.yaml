# Your own file: a sample of values, whole profiles, or a log of bids
_target_: emdcli.values.csv_values.CsvValues
path: ??? # CSV, gzip, Excel or Parquet, or a directory of such files
kind: null # values, profiles, second_price_bids, ascending_bids or first_price_bids; a bid log must say which
held_out: 0.5 # the share of rows, or of a log's auctions, kept for the certifier
value_column: value
weight_column: null # the column that counts how often each row occurs; false ignores a column such as `count`
decimal_mark: null # point or comma; null infers it from each column
auction_column: auction # a list, such as [date,auction], for a composite id
bidder_column: bidder # null if no one bids twice in an auction
bid_column: bid
reserve: null # the reserve in force in a log: a number or a column; null looks for a column such as `reserve` or `floor_cpm`
segment_columns: null # a log's columns that get their own reserves, broadest first, such as [media_type,slot]
scale_column: null # each lot's size, such as an appraisal; reserves are then multiples of it
time_column: null # hold out the latest auctions by this column, instead of random ones
includes_rejected_bids: false # a second-price log has every bid below the reserve, so lower reserves can be judged
assume_independent: false # accept an ascending model whose independence the log cannot test
skip_checks: null # the validations of a log to override, as an error names them, such as [winners_only]
prebid_fields: null # segment column to Prebid field, such as {slot:adUnitCode}; a column named like a field needs none
currency: null # of prebid_floors.json; null takes the log's currency column, or USD
cpm_factor: 1.0 # converts bids to Prebid's price per thousand: 1000 if they are per impression
cap: null # higher values count as this one; null leaves 99% of the training auctions untouched
bundle: 0.0 # combinatorial bidders value a bundle at its items' sum plus U[-bundle, bundle]
