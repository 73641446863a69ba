//! mrjob, with jetmill as its Hadoop.
