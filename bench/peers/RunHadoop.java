// JOB INPUT OUTPUT CORES, in Hadoop's local mode.

import java.io.IOException;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Reducer;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.input.KeyValueTextInputFormat;
import org.apache.hadoop.mapreduce.lib.map.TokenCounterMapper;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;
import org.apache.hadoop.mapreduce.lib.partition.InputSampler;
import org.apache.hadoop.mapreduce.lib.partition.TotalOrderPartitioner;
import org.apache.hadoop.mapreduce.lib.reduce.IntSumReducer;

public class RunHadoop {
    public static class KeysAlone extends Reducer<Text, Text, Text, Text> {
        @Override
        protected void reduce(Text line, Iterable<Text> copies, Context context)
                throws IOException, InterruptedException {
            for (Text copy : copies) {
                context.write(line, null);
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        // Hadoop finds classes by name, and a program that is run from source is not on the class path.
        Thread.currentThread().setContextClassLoader(RunHadoop.class.getClassLoader());
        String scratch = System.getenv("TMPDIR");
        int cores = Integer.parseInt(arguments[3]);
        Configuration settings = new Configuration();
        settings.set("hadoop.tmp.dir", scratch);
        settings.set("mapreduce.jobtracker.staging.root.dir", scratch);
        settings.setInt("mapreduce.local.map.tasks.maximum", cores);
        settings.setInt("mapreduce.local.reduce.tasks.maximum", cores);
        settings.setInt("mapreduce.task.io.sort.mb", 1024);
        settings.setFloat("mapreduce.reduce.shuffle.input.buffer.percent", 0.6f / cores);
        settings.setLong("mapreduce.input.fileinputformat.split.minsize", 128 << 20);
        settings.setInt("mapreduce.client.completion.pollinterval", 50);
        settings.setInt("mapreduce.fileoutputcommitter.algorithm.version", 2);
        settings.setInt("io.file.buffer.size", 128 << 10);

        Job job = Job.getInstance(settings);
        FileInputFormat.addInputPath(job, new Path(arguments[1]));
        FileOutputFormat.setOutputPath(job, new Path(arguments[2]));
        job.setNumReduceTasks(cores);
        job.setOutputKeyClass(Text.class);
        if (arguments[0].equals("wordcount")) {
            job.setMapperClass(TokenCounterMapper.class);
            job.setCombinerClass(IntSumReducer.class);
            job.setReducerClass(IntSumReducer.class);
            job.setOutputValueClass(IntWritable.class);
        } else {
            // A line with no tab is all key.
            job.setInputFormatClass(KeyValueTextInputFormat.class);
            job.setOutputValueClass(Text.class);
            job.setReducerClass(KeysAlone.class);
            job.setPartitionerClass(TotalOrderPartitioner.class);
            TotalOrderPartitioner.setPartitionFile(job.getConfiguration(), new Path(scratch, "partitions"));
            InputSampler.writePartitionFile(job, new InputSampler.SplitSampler<Text, Text>(10_000));
        }
        System.exit(job.waitForCompletion(false) ? 0 : 1);
    }
}
